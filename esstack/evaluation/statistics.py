"""Intervals and paired tests over queries, by Student's t."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
TIE = 1e-9


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    """The standard error; infinite for a single query."""
    degrees_of_freedom: float

    @classmethod
    def of(cls, values: ArrayLike, weights: ArrayLike | None = None) -> "Estimate":
        sample = np.asarray(values, float)
        shares = np.ones(len(sample)) if weights is None else np.asarray(weights, float)
        shares = shares / shares.sum()
        mean = float(shares @ sample)
        effective = 1 / float(shares @ shares)  # A few heavy queries count as a small sample.
        if effective < 1.5:
            return cls(mean, math.inf, 1)
        variance = float(shares**2 @ (sample - mean) ** 2) * effective / (effective - 1)
        return cls(mean, math.sqrt(variance), effective - 1)

    @classmethod
    def of_fixed_weights(cls, values: ArrayLike, weights: ArrayLike) -> "Estimate":
        """Every query tells how far one may stray, so this can test a mean that a few heavy queries decide."""
        sample, shares = np.asarray(values, float), np.asarray(weights, float) / np.sum(weights)
        plain = cls.of(sample)
        return cls(
            float(shares @ sample),
            plain.error * math.sqrt(len(sample) * shares @ shares),
            plain.degrees_of_freedom,
        )

    def interval(self, lowest: float = -1.0, highest: float = 1.0) -> list[float]:
        """The 95% interval, within what the metric can be."""
        margin = float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2)) * self.error
        return [
            max(self.mean - margin, min(lowest, self.mean)),
            min(self.mean + margin, max(highest, self.mean)),
        ]

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of 0."""
        if abs(self.mean) < TIE:
            return 1.0
        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.mean) / self.error)) if self.error else 0.0

    @property
    def detectable(self) -> float:
        """The smallest true difference that the test finds four times in five."""
        return min(
            1.0,
            float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2) + stdtrit(self.degrees_of_freedom, POWER))
            * self.error,
        )


@dataclass(frozen=True)
class PairedTest:
    """Of B against A, case by case."""

    difference: float
    interval: list[float]
    p_value: float
    detectable: float
    wins: int
    ties: int
    losses: int

    @staticmethod
    def of(changes: ArrayLike, estimate: Estimate | None = None, largest: float = 1.0) -> "PairedTest":
        """`estimate` stands in for the changes' plain mean. No difference can be beyond `largest`."""
        moves = np.asarray(changes, float)
        estimate, wins, losses = (
            estimate or Estimate.of(moves),
            int((moves > TIE).sum()),
            int((moves < -TIE).sum()),
        )
        # However alike a few cases move, they could all have done so by chance.
        p_value = max(estimate.p_value, min(1.0, 2.0 ** (1 - wins - losses)))
        interval, ties = estimate.interval(-largest, largest), len(moves) - wins - losses
        return PairedTest(estimate.mean, interval, p_value, estimate.detectable, wins, ties, losses)

    @property
    def verdict(self) -> Literal["better", "worse", "undecided"]:
        return "undecided" if self.p_value >= ALPHA else "better" if self.difference > 0 else "worse"

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **asdict(self)}

    def margin_text(self) -> str:
        low, high = self.interval
        return f"{self.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f}, p = {self.p_value:.2g})"


def pooled(estimates: Sequence[Estimate]) -> Estimate:
    """One estimate from several imputations of the same data (Rubin's rules)."""
    means = [estimate.mean for estimate in estimates]
    within = np.mean([estimate.error**2 for estimate in estimates])
    between = np.var(means, ddof=1) * (1 + 1 / len(means))
    return Estimate(float(np.mean(means)), math.sqrt(within + between), estimates[0].degrees_of_freedom)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them stays under the level."""
    corrected, floor = [0.0] * len(p_values), 0.0
    for rank, position in enumerate(np.argsort(p_values)):
        floor = corrected[position] = max(floor, min(1.0, p_values[position] * (len(p_values) - rank)))
    return corrected
