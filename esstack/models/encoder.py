"""Turns queries and products into vectors."""

import re
from collections.abc import Sequence

import numpy as np

from esstack.core.errors import ModelError
from esstack.core.settings.sections import MachineSettings
from esstack.models.info import Floats
from esstack.models.loading import load_model

QUERY_TOKENS = 128
# The E5 family is trained with these prefixes, but its files do not say so.
E5_NAME = re.compile(r"(^|[/-])e5-(small|base|large)(?!.*instruct)")


class Encoder:
    def __init__(self, name: str, settings: MachineSettings) -> None:
        self._model = load_model(name, "encoder", settings)
        self.info = self._model.info

    def default_prompts(self) -> tuple[str, str]:
        """The prefixes that the model expects on a query and on a document."""
        declared = self.info.query_prompt, self.info.document_prompt
        return ("query: ", "passage: ") if not any(declared) and E5_NAME.search(self.info.name) else declared

    def added_tokens(self, prompt: str) -> int:
        """What the prompt and any chat template take, on top of a text's `tokens`."""
        return self._model.added_tokens(prompt)

    def encode(self, texts: Sequence[str], *, prompt: str = "", tokens: int = QUERY_TOKENS) -> Floats:
        vectors = self._model.run(texts, tokens, prompt=prompt)
        if not np.isfinite(vectors).all():
            raise ModelError(f"The encoder '{self.info.name}' gave values that are not numbers.")
        return vectors if self.info.similarity == "dot" else unit_length(vectors)


def unit_length(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12), np.float32)
