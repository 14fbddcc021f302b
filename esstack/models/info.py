"""What every model back end offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Kind = Literal["encoder", "cross_encoder"]


@dataclass(frozen=True)
class ModelInfo:
    name: str
    runtime: str
    weights_hash: str
    max_tokens: int
    dimensions: int = 1
    similarity: str = "cosine"
    query_prompt: str = ""
    document_prompt: str = ""


class ModelBackend(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def run(self, texts: Sequence[str], tokens: int, query: str | None = None, prompt: str = "") -> Floats:
        """One row per text, cut to `tokens`: its vector or, when paired with `query`, its raw logit.

        `prompt` is for an encoder; a cross-encoder uses its own.
        """
        ...

    def added_tokens(self, prompt: str = "") -> int:
        """What the prompt and any chat template take, on top of `tokens`."""
        ...
