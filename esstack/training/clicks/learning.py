"""Trees from clicks: as they are, weighted by inverse propensity, or beside a position term."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from esstack.core import Ranking
from esstack.data.clicks import Clicks, Numbers
from esstack.models.popularity import Popularity
from esstack.ranking.learned.columns import Columns
from esstack.ranking.learned.features import PRIOR
from esstack.training.clicks.click_counts import count_clicks, popularity
from esstack.training.clicks.position_bias import PositionBias, assumed
from esstack.training.lambdamart import Example, fit_trees, ideal_dcg

CORRECTIONS = ("ipw", "pal", "none")
# A query with so many impressions of each product weighs half as much as the most frequent.
HALF_TRUSTED = 10
SHARPNESSES = (0.25, 0.35, 0.5, 0.7, 1.0)

Candidates = Mapping[int, tuple[Sequence[str], Columns]]
"""By query, the products that the ranker would order, and their features."""


def learn(
    clicks: Clicks, bias: PositionBias, candidates: Candidates, correction: str, seed: int
) -> tuple[Any, list[str], Popularity | None]:
    """The booster, its features, and the popularity to serve it with.

    The later half's examples know the earlier half's popularity. The earlier half's know none, like a new query.
    """
    bias = assumed(0) if correction == "none" else bias
    periods: list[tuple[Clicks, Popularity | None]] = [(clicks, None)]
    if clicks.is_timed:
        early, late = clicks.split(0.5)
        periods = [(early, Popularity({}, {})), (late, popularity(early, bias))]
    examples, seen = [], []
    for period, past in periods:
        for query, products in count_clicks(period, bias).items():
            ids, columns = candidates.get(query, ((), {}))
            rows = [at for at, id in enumerate(ids) if id in products]  # The others might have been clicked.
            if len(rows) < 2:
                continue
            shown, propensity, reward, weighted = np.array([products[ids[at]] for at in rows]).T
            if past:
                columns = columns | past(clicks.requests[query], Ranking(()), ids)
            gains = reward / propensity if correction == "pal" else weighted / shown
            if np.ptp(gains) > 0:
                # Both losses scale each query's gains to 1, which would undo the weight of a lone deep click.
                scale = reward.sum() / shown.mean() if correction == "pal" else ideal_dcg(gains)
                trust = np.full(len(rows), scale * shown.mean() / (shown.mean() + HALF_TRUSTED))
                own = {name: values[rows] for name, values in columns.items()}
                examples.append(Example(own, gains / gains.max(), trust))
                seen.append((propensity, reward))
    overrides: dict[str, Any] = {"lambdarank_norm": False}
    if correction == "pal" and seen:
        overrides = {"objective": _with_position_term(examples, seen)}
    return *fit_trees(examples, seed, **overrides), popularity(clicks, bias) if clicks.is_timed else None


def _with_position_term(
    examples: Sequence[Example], seen: Sequence[tuple[Numbers, Numbers]]
) -> Callable[[Numbers, Any], tuple[Numbers, Numbers]]:
    """PAL: a query's clicks fall by the softmax of score plus log(propensity). Only the score is served.

    The position term is the measured bias. Left free, it would also take the credit for a good logged order.
    """
    group = np.repeat(np.arange(len(examples)), [len(example.gains) for example in examples])
    propensity = np.concatenate([own for own, _ in seen])
    wanted = np.concatenate([reward / reward.sum() for _, reward in seen])
    trust = np.concatenate([example.weights for example in examples if example.weights is not None])
    prior = np.concatenate([example.columns[PRIOR] for example in examples])

    def shares(logits: Numbers) -> Numbers:
        odds = propensity * np.exp(logits)
        return np.asarray(odds / np.bincount(group, odds)[group])

    # Scores come in standard deviations, not in log odds. Else the trees would spend themselves on the scale.
    sharpness = max(SHARPNESSES, key=lambda each: (trust * wanted) @ np.log(shares(each * prior)))

    def objective(scores: Numbers, _: Any) -> tuple[Numbers, Numbers]:
        expected = shares(sharpness * scores)
        return trust * sharpness * (expected - wanted), trust * sharpness**2 * expected * (1 - expected)

    return objective
