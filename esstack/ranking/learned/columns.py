"""Features are named columns, with a row for each candidate. NaN means unknown."""

from collections.abc import Mapping, Sequence

import numpy as np

from esstack.ranking.rescoring import Vector

Columns = dict[str, Vector]


def column(values: Mapping[str, float], ids: Sequence[str], missing: float = np.nan) -> Vector:
    return np.array([values.get(id, missing) for id in ids], np.float64)


def of_the_best(values: Vector) -> Vector:
    """Scores differ from query to query; their share of the best one does not."""
    best = np.nanmax(values, initial=0)
    return values / best if best > 0 else values


def matrix(columns: Columns, names: Sequence[str]) -> Vector:
    """A column that this ranking lacks is unknown."""
    unknown = np.full(len(next(iter(columns.values()))), np.nan)
    return np.column_stack([columns.get(name, unknown) for name in names])
