"""Fits LambdaMART on top of the score so far, so that little data changes little."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from esstack.errors import DataError, import_extra
from esstack.ranking.blending import Vector
from esstack.ranking.learned.columns import Columns, matrix
from esstack.ranking.learned.features import PRIOR

GAIN_STEPS = 30  # LightGBM takes whole labels, and looks their gains up.
ROUNDS = 300
# More of these never makes a product less relevant. Saying so keeps a few hundred queries from teaching noise.
RISING = (
    "retrieval", "lexical", "bm25", "logit", "similarity", "query words in", "rare query", "query pairs",
    "query numbers", "subject", "brand asked", "color asked", "category asked", "free of", "like titles", "same",
)  # fmt: skip


@dataclass(frozen=True)
class Example:
    """One query's candidates."""

    columns: Columns
    gains: Vector
    weights: Vector | None = None


def fit_trees(examples: Sequence[Example], seed: int, **overrides: Any) -> tuple[Any, list[str]]:
    """The booster, and the features that it reads. `overrides` are LightGBM's parameters."""
    lightgbm = import_extra("lightgbm", "train")
    telling = [example for example in examples if len(example.gains) and np.ptp(example.gains) > 0]
    if not telling:
        raise DataError(
            "No query has both better and worse products among its candidates, so there is nothing to learn."
        )
    names = sorted({name for example in telling for name in example.columns})
    gains = np.concatenate([example.gains for example in telling])
    data = lightgbm.Dataset(
        np.vstack([matrix(example.columns, names) for example in telling]),
        label=np.ceil(gains / gains.max() * GAIN_STEPS - 1e-9),
        group=[len(example.gains) for example in telling],
        weight=np.concatenate([np.ones(len(e.gains)) if e.weights is None else e.weights for e in telling]),
        init_score=np.concatenate([example.columns[PRIOR] for example in telling]),
    )
    parameters = {
        "objective": "lambdarank",
        "label_gain": list(range(GAIN_STEPS + 1)),
        "learning_rate": 0.03,
        # Room grows with the data: 4 leaves up to 400 queries, 32 from 25,000.
        "num_leaves": int(np.clip(np.sqrt(len(telling)) / 5, 4, 32)),
        "min_data_in_leaf": 30,
        "feature_fraction": 0.5,
        "extra_trees": True,
        "monotone_constraints": [int(name.startswith(RISING)) for name in names],
        "seed": seed,
        "deterministic": True,
        "force_row_wise": True,
        "num_threads": 1 if len(gains) < 200_000 else 0,
        "verbosity": -1,
        "num_iterations": ROUNDS,
    }
    return lightgbm.train(parameters | overrides, data), names
