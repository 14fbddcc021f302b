"""Scores how well texts answer a query."""

from collections.abc import Sequence

import numpy as np

from esstack.core.errors import ModelError
from esstack.core.settings.sections import MachineSettings
from esstack.models.info import Floats
from esstack.models.loading import load_model


class CrossEncoder:
    def __init__(self, name: str, settings: MachineSettings) -> None:
        self._model = load_model(name, "cross_encoder", settings)
        self.info = self._model.info

    def logits(self, query: str, texts: Sequence[str], tokens: int) -> Floats:
        """Raw scores, with each pair of query and text cut to `tokens`."""
        if not texts:
            return np.empty(0, np.float32)
        logits = self._model.run(texts, tokens, query)[:, 0]
        if not np.isfinite(logits).all():
            raise ModelError(f"The cross-encoder '{self.info.name}' gave scores that are not numbers.")
        return logits
