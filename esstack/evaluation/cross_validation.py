"""Splits queries, so that whatever is chosen or trained is judged on others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from esstack.core.errors import DataError

LEAST_QUERIES = 10


def fold_numbers(texts: Sequence[str], folds: int, seed: int) -> NDArray[np.int64]:
    """One text under several filters is one query to learn from, so it stays in one fold."""
    spelt = [" ".join(text.casefold().split()) for text in texts]
    distinct = sorted(set(spelt))
    if len(distinct) < max(LEAST_QUERIES, folds):
        raise DataError(
            f"Holding some queries out takes at least {max(LEAST_QUERIES, folds)} judged queries; "
            f"there are {len(distinct)}."
        )
    fold_of = dict(zip(distinct, np.random.default_rng(seed).permutation(len(distinct)) % folds, strict=True))
    return np.array([fold_of[text] for text in spelt])
