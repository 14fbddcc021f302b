"""The test of a method that learns from a log, on the part of it that was held out."""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

from esstack.evaluation.statistics import PairedTest


@dataclass(frozen=True)
class LogTest(PairedTest):
    metric: str
    cases: str
    a: float
    b: float
    notes: dict[str, str]

    def __str__(self) -> str:
        lines = [
            f"By the log, on {self.cases}: {self.verdict}. {self.metric} goes from {self.a:.3f} to {self.b:.3f}.",
            f"The difference is {self.margin_text()}.",
        ]
        return "\n".join(lines + [f"{name.capitalize()}: {note}." for name, note in self.notes.items()])


def log_test(metric: str, cases: str, present: ArrayLike, trained: ArrayLike, /, **notes: str) -> LogTest:
    a, b = np.asarray(present, float), np.asarray(trained, float)
    test = PairedTest.of(b - a, largest=float(max(a.max(), b.max())))
    return LogTest(
        **asdict(test), metric=metric, cases=cases, a=float(a.mean()), b=float(b.mean()), notes=notes
    )
