"""How much each position is looked at, if a click needs a look and then a liking that position does not change."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from esstack.data.clicks import UNKNOWN, Clicks, Codes, Numbers

DEEPEST = 50
MUST_KNOW = 3
"""A log reveals the bias if it tells this many positions from the top."""
LARGEST_ERROR = 0.2  # Of a logarithm: the 95% interval is then within a factor of 1.5.
LEAST_PROPENSITY = 0.02  # Caps the weight of one click at 50.
RIDGE = 1e-3  # Leaves a position that nothing ties to the first with a huge error, rather than with none.
NEWTON_STEPS = 50


@dataclass(frozen=True)
class PositionBias:
    source: str
    measured: dict[int, tuple[float, float]]
    """By position, its propensity relative to the first's, and the standard error of its logarithm."""
    exponent: float
    """The other positions follow 1 / position ** exponent."""

    def propensity(self, positions: Codes) -> Numbers:
        curve = np.arange(1.0, positions.max(initial=1) + 1) ** -self.exponent
        for position, (share, _) in self.measured.items():
            curve[position - 1 : position] = share
        return curve.clip(LEAST_PROPENSITY)[positions - 1]

    def to_json(self) -> dict[str, Any]:
        positions = [
            {
                "position": at,
                "looks": share,
                "interval": (share * np.exp([-1.96 * error, 1.96 * error])).tolist(),
            }
            for at, (share, error) in self.measured.items()
        ]
        return {"source": self.source, "exponent": self.exponent, "positions": positions}

    def __str__(self) -> str:
        shares = [f"{at}: {share:.2f} ±{1.96 * error:.0%}, " for at, (share, error) in self.measured.items()]
        return f"{''.join(shares[:9])}{'about ' * bool(shares)}1/position^{self.exponent:.2f} ({self.source})"


def assumed(exponent: float) -> PositionBias:
    return PositionBias("assumed", {}, exponent)


def estimate_bias(clicks: Clicks) -> PositionBias | None:
    """None if the log cannot reveal it. Random swaps come first: other moves may have had a reason."""
    clicks = clicks.only(clicks.position <= DEEPEST)
    swaps = clicks.only(clicks.stratum != UNKNOWN)
    return _fit(swaps, swaps.stratum, "from random swaps") or _fit(
        clicks, clicks.query * len(clicks.ids) + clicks.product, "from products that moved for one query"
    )


def _fit(clicks: Clicks, alike: Codes, source: str) -> PositionBias | None:
    """Rows that are alike share their clicks among positions in proportion to impressions times propensity.

    That likelihood is free of each group's own relevance, so it holds for groups of a few impressions too.
    """
    width = int(clicks.position.max(initial=0))
    if width < 2:
        return None
    group = np.unique(alike, return_inverse=True)[1]
    totals, at = np.bincount(group, clicks.clicks), clicks.position - 1
    logs = np.zeros(width)
    for _ in range(NEWTON_STEPS):
        exposure = clicks.shown * np.exp(logs)[at]
        shares = exposure / np.bincount(group, exposure)[group]
        surprise = clicks.clicks - totals[group] * shares
        spread = sparse.csr_array((shares * np.sqrt(totals)[group], (group, at)))
        information = np.diag(np.bincount(at, totals[group] * shares)) - (spread.T @ spread).toarray()
        inverse = np.linalg.inv(information[1:, 1:] + RIDGE * np.eye(width - 1))
        step = inverse @ (np.bincount(at, surprise) - RIDGE * logs)[1:]
        logs[1:] += step.clip(-1, 1)
        if np.abs(step).max() < 1e-5:
            break
    # One query's searches are not independent, so errors are also taken by query, and the larger counts.
    by_query = sparse.csr_array((surprise, (clicks.query, at)))
    clustered = inverse @ (by_query.T @ by_query).toarray()[1:, 1:] @ inverse
    errors = np.sqrt(np.maximum(np.diag(inverse), np.diag(clustered)))
    known = np.flatnonzero(errors < LARGEST_ERROR)
    if not set(range(min(MUST_KNOW, width) - 1)) <= set(known):
        return None
    depth, weight = np.log(known + 2), errors[known] ** -2
    exponent = -float((weight * depth) @ logs[known + 1] / (weight @ depth**2))
    # Each position is drawn to the curve, as far as noise explains how the positions stray from it.
    stray, noise = logs[known + 1] + exponent * depth, errors[known] ** 2
    real = max(float(np.mean(stray**2 - noise)), 0.0)
    shares = np.exp(stray * real / (real + noise) - exponent * depth)
    measured = {int(k) + 2: (float(share), float(errors[k])) for k, share in zip(known, shares, strict=True)}
    return PositionBias(source, measured, max(exponent, 0.0))
