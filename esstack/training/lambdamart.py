"""Fits LambdaMART on top of the score so far, so that little data changes little."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import Any

import numpy as np

from esstack.core.errors import DataError, import_extra
from esstack.evaluation.cross_validation import splits
from esstack.ranking.learned.columns import Columns, matrix
from esstack.ranking.learned.features import PRIOR
from esstack.ranking.rescoring import Vector

GAIN_STEPS = 30  # LightGBM takes whole labels, and looks their gains up.
ROUNDS = 300
WHOLE_DEPTH, THINNING = 60, 20
ROUNDS_TRIED, INNER_FOLDS, MOST_INNER_QUERIES = (150, 300, 600), 3, 3000
# More of these never makes a product less relevant. Saying so keeps a few hundred queries from teaching noise.
RISING = (
    "retrieval", "lexical", "bm25", "logit", "similarity", "query words in", "rare query", "query pairs",
    "query numbers", "subject", "brand asked", "color asked", "category asked", "free of", "like titles", "same",
    "clicks for",
)  # fmt: skip


@dataclass(frozen=True)
class Example:
    """One query's candidates."""

    columns: Columns
    gains: Vector
    weights: Vector | None = None

    @property
    def tells(self) -> bool:
        """Some of its products are better than others."""
        return bool(len(self.gains) and np.ptp(self.gains) > 0)


def thinned(example: Example) -> Example:
    """Deep in a pre-ranker's list, products without a gain are many and alike. A few stand for them."""
    places = np.arange(len(example.gains))
    kept = (places < WHOLE_DEPTH) | (example.gains > 0) | (places % THINNING == 0)
    return Example({name: values[kept] for name, values in example.columns.items()}, example.gains[kept])


def usual_leaves(queries: int) -> int:
    """Room grows with the data: 8 leaves up to 400 queries, 64 from 25,000."""
    return int(np.clip(np.sqrt(queries) / 2.5, 8, 64))


def choose_size(examples: Sequence[Example], texts: Sequence[str], seed: int) -> dict[str, int]:
    """Leaves and rounds, by cross-validation within these queries alone."""
    telling = [example for example in examples if example.tells]
    usual = usual_leaves(len(telling))
    texts = [text for text, example in zip(texts, examples, strict=True) if example.tells]
    if not 10 * INNER_FOLDS <= len(set(texts)) <= MOST_INNER_QUERIES:
        return {
            "num_leaves": usual,
            "num_iterations": ROUNDS_TRIED[-1 if len(telling) > MOST_INNER_QUERIES else 0],
        }
    totals: defaultdict[tuple[int, int], float] = defaultdict(float)
    for leaves, held_out in product((usual, 2 * usual), splits(texts, INNER_FOLDS, seed)):
        learn = list(compress(telling, ~held_out))
        booster, names = fit_trees(learn, seed, num_leaves=leaves, num_iterations=ROUNDS_TRIED[-1])
        for example, rounds in product(compress(telling, held_out), ROUNDS_TRIED):
            learnt = booster.predict(matrix(example.columns, names), num_iteration=rounds, num_threads=1)
            totals[leaves, rounds] += _ndcg(example.gains, example.columns[PRIOR] + learnt)
    return dict(zip(("num_leaves", "num_iterations"), max(totals, key=totals.__getitem__), strict=True))


def _ndcg(gains: Vector, scores: Vector) -> float:
    """Among the candidates, and uncut, which varies less than nDCG@10."""
    return _dcg(gains[np.argsort(-scores)]) / ideal_dcg(gains)


def ideal_dcg(gains: Vector) -> float:
    return _dcg(np.sort(gains)[::-1])


def _dcg(gains: Vector) -> float:
    return float(gains @ (1 / np.log2(np.arange(len(gains)) + 2)))


def fit_trees(examples: Sequence[Example], seed: int, **overrides: Any) -> tuple[Any, list[str]]:
    """The booster, and the features that it reads. `overrides` are LightGBM's parameters."""
    lightgbm = import_extra("lightgbm", "train")
    telling = [example for example in examples if example.tells]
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
        "num_leaves": usual_leaves(len(telling)),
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
