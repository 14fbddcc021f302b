"""Trains the two towers to tell a visit's next product from other visits' next products.

A product is the sum of its traits' vectors and its own. A history is the fading sum of its products.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from esstack.core import Product
from esstack.core.errors import DataError
from esstack.core.progress import progress
from esstack.models.encoder import unit_length
from esstack.models.info import Floats
from esstack.models.towers import RECENT, TwoTowerModel, recency, traits

DIMENSIONS = 48
BATCH, EPOCHS = 256, 4
LEAST_STEPS, MOST_STEPS = 60, 20_000
RATE, SHARPNESS = 0.1, 8.0
LEAST_PAIRS = 20


def fit_towers(visits: Sequence[Sequence[str]], products: Iterable[Product], seed: int) -> TwoTowerModel:
    """`visits` hold product ids in the order of their clicks."""
    clicked = {id for visit in visits for id in visit}
    described = {product.id: traits(product) for product in products}
    counts = Counter(trait for id in clicked for trait in described.get(id, ()))
    names = sorted(trait for trait, count in counts.items() if count > 1)
    rows, columns = ({key: at for at, key in enumerate(keys)} for keys in (described, names))
    has = _rows([[columns[t] for t in own if t in columns] for own in described.values()], len(names))
    paths = [[rows[id] for id in visit if id in rows] for visit in visits]
    pairs = [(path[max(0, at - RECENT) : at], path[at]) for path in paths for at in range(1, len(path))]
    if len(pairs) < LEAST_PAIRS:
        raise DataError(
            f"Only {len(pairs)} clicks follow another in the same visit, and it takes {LEAST_PAIRS}. "
            "In the service's log, visits are told apart by `client_id`."
        )
    targets = np.array([target for _, target in pairs])
    histories = _rows([before for before, _ in pairs], len(rows))
    histories.data = np.concatenate([recency(len(before)) for before, _ in pairs])
    random = np.random.default_rng(seed)
    # At random, products that share words are already alike.
    shared = _Table(random.normal(0, DIMENSIONS**-0.5, (len(names), DIMENSIONS)).astype(np.float32))
    own = _Table(np.zeros((len(rows), DIMENSIONS), np.float32))
    frequency = np.log(np.bincount(targets)[targets])
    steps = int(np.clip(EPOCHS * len(pairs) // BATCH, LEAST_STEPS, MOST_STEPS))
    with progress("Learning from visits", steps) as advance:
        for _ in range(steps):
            batch = random.choice(len(pairs), min(BATCH, len(pairs)), replace=False)
            _step(shared, own, has, histories[batch], targets[batch], frequency[batch], random)
            advance(1)
    return TwoTowerModel(list(rows), unit_length(has @ shared.values + own.values), names, shared.values)


class _Table:
    """Vectors that learn by Adagrad."""

    def __init__(self, values: Floats) -> None:
        self.values, self._squares = values, np.full(len(values), 1e-2, np.float32)

    def descend(self, rows: Any, gradient: Floats) -> None:
        self._squares[rows] += (gradient**2).sum(axis=1)
        self.values[rows] -= RATE * gradient / np.sqrt(self._squares[rows])[:, None]


def _step(
    shared: _Table,
    own: _Table,
    has: Any,
    histories: Any,
    targets: Any,
    frequency: Any,
    random: np.random.Generator,
) -> None:
    used = np.union1d(histories.indices, targets)
    histories, at, has = _narrowed(histories, used), np.searchsorted(used, targets), has[used]
    used_traits = np.unique(has.indices)
    has = _narrowed(has, used_traits)
    # Half go without their own vector, so that traits alone can place a new product.
    warm = random.random((len(used), 1)) < 0.5
    sums = has @ shared.values[used_traits] + warm * own.values[used]
    products = unit_length(sums)
    faded = histories @ products
    tastes = unit_length(faded)
    # A popular product is a negative more often, which must not count against it.
    logits = SHARPNESS * tastes @ products[at].T - frequency
    right = np.eye(len(at), dtype=bool)
    odds = np.exp(logits) * (right | (at[:, None] != at))
    errors = SHARPNESS * (odds / odds.sum(axis=1, keepdims=True) - right)
    gradient = histories.T @ _before_scaling(errors @ products[at], tastes, faded)
    np.add.at(gradient, at, errors.T @ tastes)
    gradient = _before_scaling(gradient, products, sums)
    shared.descend(used_traits, has.T @ gradient)
    own.descend(used, warm * gradient)


def _before_scaling(gradient: Any, unit: Floats, raw: Floats) -> Any:
    """The gradient of `raw`, from that of its unit vector."""
    across = gradient - unit * (gradient * unit).sum(axis=1, keepdims=True)
    return across / np.linalg.norm(raw, axis=1, keepdims=True).clip(0.1)


def _rows(lists: Sequence[Sequence[int]], width: int) -> Any:
    """Each row has a 1 in the listed columns, scaled to unit length."""
    lengths = np.array([len(own) for own in lists], np.int64)
    columns = np.fromiter((column for own in lists for column in own), np.int64)
    values = np.repeat(lengths.clip(1) ** -0.5, lengths).astype(np.float32)
    return sparse.csr_array((values, columns, np.append(0, lengths.cumsum())), (len(lists), width))


def _narrowed(rows: Any, columns: Any) -> Any:
    """So that a step costs the same in any catalogue. `columns` are sorted, and hold all that are used."""
    return sparse.csr_array(
        (rows.data, np.searchsorted(columns, rows.indices), rows.indptr), (rows.shape[0], len(columns))
    )
