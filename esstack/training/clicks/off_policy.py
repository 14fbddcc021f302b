"""What a ranking would have earned from the log's searches, had it been the one that was shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from esstack.data.clicks import Clicks, Numbers
from esstack.evaluation.statistics import Estimate
from esstack.training.clicks.click_counts import count_clicks, searches
from esstack.training.clicks.position_bias import PositionBias

TOP = 10
Orders = Mapping[int, Sequence[str]]
"""By query."""


@dataclass(frozen=True)
class PolicyValue:
    """The reward of the clicks in the top ten, for one search."""

    logged: float
    """What the log's own order earned."""
    ips: float
    """A product that was never shown earns nothing, so this is a lower estimate."""
    ips_interval: list[float]
    snips: float
    """Such a product earns as those that were shown."""
    snips_interval: list[float]
    coverage: float
    """The share of the ranking's propensity that falls on products that the log showed for the query."""
    queries: int

    def __str__(self) -> str:
        return (
            "{ips:.3f} a search by IPS (95% interval {ips_interval[0]:.3f} to {ips_interval[1]:.3f}) and "
            "{snips:.3f} by SNIPS ({snips_interval[0]:.3f} to {snips_interval[1]:.3f}), where the log earned "
            "{logged:.3f}; the log covers {coverage:.0%} of its top, on {queries:,} queries"
        ).format(**vars(self))


def estimate_value(clicks: Clicks, bias: PositionBias, orders: Orders) -> PolicyValue:
    counts, frequency = count_clicks(clicks, bias), searches(clicks)
    traffic = np.array([frequency[query] for query in orders])
    earned = _by_propensity(
        bias, orders, lambda query, id: counts[query][id].ips_ctr if id in counts[query] else 0
    )
    covered = _by_propensity(bias, orders, lambda query, id: id in counts[query])
    possible = _by_propensity(bias, orders, lambda query, id: 1)
    coverage = float(traffic @ covered / max(traffic @ possible, 1e-9))
    ips = Estimate.of(earned, traffic)
    scale = 1 / coverage if coverage else 0.0
    # The delta method: the coverage is an estimate too.
    mean_possible = max(traffic @ possible / traffic.sum(), 1e-9)
    snips = Estimate.of(scale * (earned + ips.mean * (1 - scale * covered / mean_possible)), traffic)
    in_top = np.isin(clicks.query, list(orders)) & (clicks.position <= TOP)
    return PolicyValue(
        logged=float(clicks.reward[in_top].sum() / traffic.sum()),
        ips=ips.mean,
        ips_interval=ips.interval(0, np.inf),
        snips=ips.mean * scale,
        snips_interval=snips.interval(0, np.inf),
        coverage=coverage,
        queries=len(orders),
    )


def earnings_among_shown(clicks: Clicks, bias: PositionBias, orders: Orders) -> Numbers:
    """For each query, with the products that were never shown taken out: else the log's own ranker would win."""
    counts = count_clicks(clicks, bias)
    shown = {query: [id for id in ids if id in counts[query]] for query, ids in orders.items()}
    return _by_propensity(bias, shown, lambda query, id: counts[query][id].ips_ctr)


def _by_propensity(bias: PositionBias, orders: Orders, value: Callable[[int, str], float]) -> Numbers:
    """For each query, the sum of its top products' values, each weighted by its position's propensity."""
    propensities = bias.propensity(np.arange(1, TOP + 1))
    sums = (
        sum(weight * value(query, id) for weight, id in zip(propensities, ids, strict=False))
        for query, ids in orders.items()
    )
    return np.fromiter(sums, float)
