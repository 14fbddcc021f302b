"""How much each product was clicked in the past, as features. It lies beside the trees that read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from esstack.core import Ranking, Request
from esstack.core.errors import ModelError
from esstack.core.files import write_text
from esstack.models.cards import query_key

POPULARITY_FILE = "popularity.json"
PRIOR_CLICKS = 3.0  # So many expected clicks count as much as the belief that a product is average.

Tally = Mapping[str, Sequence[float]]
"""By product, what its clicks were worth, and what an average product's would have been."""


@dataclass(frozen=True)
class Popularity:
    overall: Tally
    by_query: Mapping[str, Tally]
    """By `query_key`."""

    def __call__(self, request: Request, _: Ranking, ids: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        own = self.by_query.get(query_key(request.typed or request.text), {})
        here, everywhere = (
            np.array([tally.get(id, (0, 0)) for id in ids], float) for tally in (own, self.overall)
        )
        return {"clicks for this query": _lift(here), "clicks for other queries": _lift(everywhere - here)}

    def save(self, folder: Path) -> None:
        write_text(folder / POPULARITY_FILE, orjson.dumps(self).decode())

    @classmethod
    def load(cls, folder: Path) -> "Popularity | None":
        path = folder / POPULARITY_FILE
        try:
            return cls(**orjson.loads(path.read_bytes())) if path.exists() else None
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(f"Cannot read {path}: {error}") from None


def _lift(tallies: NDArray[np.float64]) -> NDArray[np.float64]:
    """A ratio, so that a longer log in serving than in training means the same. Without a past it is 1."""
    return np.asarray((tallies[:, 0] + PRIOR_CLICKS) / (tallies[:, 1] + PRIOR_CLICKS))
