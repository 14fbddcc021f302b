"""How far two labellers agree. A confusion matrix has people's grades in its rows, best first."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esstack.evaluation.judging.jury import AggregatedLabel

Matrix = NDArray[np.int64]
RESAMPLES = 1000


def confusion(pairs: Iterable[tuple[float, float]], grades: Sequence[float]) -> Matrix:
    matrix = np.zeros((len(grades), len(grades)), np.int64)
    for person, model in pairs:
        matrix[grades.index(person), grades.index(model)] += 1
    return matrix


def kappa(matrix: Matrix, *, weighted: bool = False) -> float | None:
    """Cohen's, with quadratic weights if `weighted`. None if both only ever gave one and the same label."""
    steps = np.subtract.outer(range(len(matrix)), range(len(matrix)))
    cost = steps**2 if weighted else steps != 0
    by_chance = (cost * np.outer(matrix.sum(1), matrix.sum(0))).sum()
    return float(1 - matrix.sum() * (cost * matrix).sum() / by_chance) if by_chance else None


def kappa_interval(by_query: Sequence[Matrix], *, weighted: bool = False) -> list[float] | None:
    """95%, by resampling whole queries: the pairs of one query go wrong together."""
    matrices, random = np.array(by_query), np.random.default_rng(0)
    drawn = (matrices[random.integers(len(matrices), size=len(matrices))].sum(0) for _ in range(RESAMPLES))
    values = [value for matrix in drawn if (value := kappa(matrix, weighted=weighted)) is not None]
    return np.percentile(values, [2.5, 97.5]).tolist() if values and len(matrices) > 1 else None


def summarise(matrix: Matrix) -> dict[str, Any]:
    return {
        "pairs": int(matrix.sum()),
        "agreement": float(matrix.trace() / matrix.sum()),
        "kappa": kappa(matrix),
        "weighted_kappa": kappa(matrix, weighted=True),
    }


def central_tendency(matrix: Matrix, grades: Sequence[float]) -> dict[str, Any]:
    """A judge that plays safe gives more of the middle grades than people do."""
    shares = {"people": matrix.sum(1) / matrix.sum(), "judge": matrix.sum(0) / matrix.sum()}
    return {
        "middle_share": {who: float(share[1:-1].sum()) for who, share in shares.items()},
        "mean_grade": {who: float(share @ grades) for who, share in shares.items()},
    }


def position_bias(labels: Sequence[AggregatedLabel], models: Sequence[str]) -> dict[str, float] | None:
    """The probability that a label gains by being listed first, or last, for the same pair and model.

    None unless pairs were asked more than once.
    """
    repeated = [
        own.votes for aggregated in labels for model in models if len((own := aggregated.of(model)).votes) > 1
    ]
    if not repeated:
        return None

    def gain(position: int) -> float:
        gains = []
        for votes in repeated:
            for grade in {vote.order[position] for vote in votes}:
                there = [vote.shares[grade] for vote in votes if vote.order[position] == grade]
                elsewhere = [vote.shares[grade] for vote in votes if vote.order[position] != grade]
                gains += [fmean(there) - fmean(elsewhere)] if elsewhere else []
        return fmean(gains or [0])

    changed = fmean(len({AggregatedLabel([vote]).grade for vote in votes}) > 1 for votes in repeated)
    return {"first": gain(0), "last": gain(-1), "changed": changed}
