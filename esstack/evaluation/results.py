"""What an evaluation found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from esstack.evaluation.metrics import Scores
from esstack.records import Judgments, Step, Usage

FORMAT = 1
UNJUDGED = "Unjudged"
MAX_LABELS = 6


@dataclass(frozen=True)
class StageResult:
    name: str
    metrics: dict[str, float]
    latency_ms: dict[str, float]
    total_latency_ms: dict[str, float]
    fallback_rate: float
    fallbacks: dict[str, int]
    usage: Usage
    labels_top10: dict[str, float]
    empty_queries: int
    per_query: Scores = field(repr=False)
    steps: Mapping[str, Step] = field(repr=False)

    @property
    def run(self) -> dict[str, Sequence[str]]:
        return {query: step.ids for query, step in self.steps.items()}

    def summary(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.repr} | {"usage": asdict(self.usage)}


@dataclass(frozen=True)
class Results:
    protocol: dict[str, Any]
    stages: list[StageResult]
    judgments: Judgments = field(repr=False)

    def __getitem__(self, stage: str) -> StageResult:
        return {result.name: result for result in self.stages}[stage]

    def summary(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return {"format": FORMAT, "protocol": self.protocol, "stages": [s.summary() for s in self.stages]}

    def __str__(self) -> str:
        from esstack.evaluation.tables import results_text

        return results_text(self.summary())


def label_names(judgments: Judgments) -> dict[float, str]:
    """A name for every grade, best first. Fractional grades share a name with their neighbours."""
    seen = {grade for query in judgments.queries for grade in query.grades.values() if grade >= 0}
    grades = sorted(seen | set(judgments.labels), reverse=True)
    if len(grades) <= MAX_LABELS:
        return {grade: judgments.labels.get(grade, f"Grade {grade:g}") for grade in grades}
    band = grades[0] / 4
    return {grade: f"Up to {math.ceil(grade / band) * band:.3g}" if grade else "Grade 0" for grade in grades}
