"""The test of a method that learns from a log, on the part of it that was held out."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from esstack.evaluation.statistics import ALPHA, Estimate, paired_p_value


@dataclass(frozen=True)
class LogTest:
    verdict: str
    metric: str
    cases: str
    a: float
    b: float
    difference: float
    interval: list[float]
    p_value: float
    notes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, metric: str, cases: str, present: ArrayLike, trained: ArrayLike, /, **notes: str
    ) -> "LogTest":
        a, b = np.asarray(present, float), np.asarray(trained, float)
        change = Estimate.of(b - a)
        p_value = paired_p_value(change, b - a)
        verdict = "undecided" if p_value >= ALPHA else "better" if change.mean > 0 else "worse"
        interval = change.interval(-float(a.max()), float(b.max()))
        return cls(
            verdict, metric, cases, float(a.mean()), float(b.mean()), change.mean, interval, p_value, notes
        )

    def __str__(self) -> str:
        low, high = self.interval
        return "\n".join(
            [
                f"By the log, on {self.cases}: {self.verdict}. {self.metric} goes from {self.a:.3f} to {self.b:.3f}.",
                f"The difference is {self.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f}, "
                f"p = {self.p_value:.2g}).",
                *(f"{name.capitalize()}: {note}." for name, note in self.notes.items()),
            ]
        )
