"""A LightGBM model in a folder: its trees as text, and what it reads as JSON."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esstack.core.errors import ModelError, import_extra
from esstack.core.files import write_text

FORMAT = 1
TREES_FILE, LAYOUT_FILE = "trees.txt", "ranker.json"


@dataclass(frozen=True)
class TreeModel:
    booster: Any
    features: list[str]
    depth: int
    reads_text: bool

    def predict(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        # One thread: OpenMP's others would go on spinning on the cross-encoder's cores.
        return np.asarray(self.booster.predict(rows, raw_score=True, num_threads=1), np.float64)

    def save(self, folder: Path) -> None:
        layout = {
            "format": FORMAT,
            "features": self.features,
            "depth": self.depth,
            "reads_text": self.reads_text,
        }
        write_text(folder / TREES_FILE, self.booster.model_to_string())
        write_text(folder / LAYOUT_FILE, json.dumps(layout, indent=2))

    @classmethod
    def load(cls, folder: Path) -> "TreeModel":
        lightgbm = import_extra("lightgbm", "train")
        try:
            layout = json.loads((folder / LAYOUT_FILE).read_bytes())
            if layout["format"] != FORMAT:
                raise ModelError(f"{folder} was trained by a newer esstack. Upgrade esstack to use it.")
            text = (folder / TREES_FILE).read_text("utf-8")
            if "\nend of trees" not in text:  # LightGBM would end the process.
                raise ValueError(f"{TREES_FILE} is cut short")
            return cls(
                lightgbm.Booster(model_str=text), layout["features"], layout["depth"], layout["reads_text"]
            )
        except (OSError, ValueError, KeyError, TypeError, lightgbm.basic.LightGBMError) as error:
            raise ModelError(f"{folder} is not the model folder of `esstack train ltr`: {error}") from None
