"""Splits queries, so that whatever is chosen or trained is judged on others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from esstack.core.errors import DataError

LEAST_QUERIES = 10


def splits(texts: Sequence[str], folds: int, seed: int) -> list[NDArray[np.bool_]]:
    """For each fold, which of the queries it holds out. One text under several filters stays in one fold."""
    spelt = [" ".join(text.casefold().split()) for text in texts]
    distinct = sorted(set(spelt))
    if len(distinct) < max(LEAST_QUERIES, folds):
        raise DataError(
            f"Holding some queries out takes at least {max(LEAST_QUERIES, folds)} judged queries; "
            f"there are {len(distinct)}."
        )
    fold_of = dict(zip(distinct, np.random.default_rng(seed).permutation(len(distinct)) % folds, strict=True))
    numbers = np.array([fold_of[text] for text in spelt])
    return [numbers == fold for fold in range(folds)]
