"""What an evaluation found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from itertools import pairwise
from typing import Any

from esstack.core import Judgments, Step, Usage
from esstack.core.frames import Record, Tabular, as_html, data_frame
from esstack.evaluation.diagnosis import Diagnosis, advise, summarise_slices
from esstack.evaluation.gains import grades_in
from esstack.evaluation.match_quality import summarise_matches
from esstack.evaluation.metrics import MAIN_METRIC, Scorer, Scores
from esstack.evaluation.report.formatting import results_text
from esstack.evaluation.report.tables import protocol_text, stage_notes, stage_table, verdict_table
from esstack.evaluation.verdict import Verdict

FORMAT = 1
MAX_LABELS = 6
SHOWN = 10


@dataclass(frozen=True)
class StageResult:
    name: str
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    weighted: dict[str, dict[str, Any]]
    """Means by traffic, where queries have counts."""
    repeats: dict[str, Any] | None
    latency_ms: dict[str, float]
    total_latency_ms: dict[str, float]
    fallback_rate: float
    fallbacks: dict[str, int]
    usage: Usage
    labels_top10: dict[str, float]
    empty_queries: int
    per_query: Scores = field(repr=False)
    steps: Mapping[str, Step] = field(repr=False)
    against: Mapping[str, Verdict] = field(default_factory=dict)
    """By the name of an earlier stage."""

    @property
    def run(self) -> dict[str, Sequence[str]]:
        return {query: step.ids for query, step in self.steps.items()}

    def summary(self) -> dict[str, Any]:
        against = {name: verdict.to_json() for name, verdict in self.against.items()}
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        cost = self.usage.cost_per_1000(len(self.steps))
        return plain | {"usage": asdict(self.usage), "cost_per_1000_queries": cost, "against": against}


@dataclass(frozen=True, repr=False)
class Results(Tabular):
    protocol: dict[str, Any]
    stages: list[StageResult]
    judgments: Judgments
    scorer: Scorer
    diagnosis: Diagnosis
    matches: Mapping[str, Mapping[str, float]]
    """By query, the precision, recall and zero-result rate of the last stage's match set."""
    slices: Mapping[str, Sequence[str]]
    titles: Mapping[str, Mapping[str, str]]
    """By query, then by product, for the top of every stage."""
    rewriters: list[dict[str, Any]]
    record: dict[str, Any]

    def __getitem__(self, stage: str) -> StageResult:
        by_name = {result.name: result for result in self.stages}
        if stage not in by_name:
            raise KeyError(f"There is no stage '{stage}'. These results have: {', '.join(by_name)}.")
        return by_name[stage]

    @property
    def baseline(self) -> StageResult:
        """The user's present query if they gave it, else BM25: it always comes first."""
        return self.stages[0]

    def summary(self) -> dict[str, Any]:
        """The content of metrics.json."""
        summary = {
            "format": FORMAT,
            "protocol": self.protocol,
            "stages": [stage.summary() for stage in self.stages],
            "matches": summarise_matches(self.matches),
            "rewriters": self.rewriters,
            "diagnosis": self.diagnosis.summary(),
            "slices": summarise_slices(self.slices, {s.name: s.per_query[MAIN_METRIC] for s in self.stages}),
        }
        return summary | {"advice": advise(summary), "record": self.record}

    def to_records(self, *, per_query: bool = False) -> list[Record]:
        """A row for each stage, with its verdict against the one before; or for each stage and query."""
        if per_query:
            return [
                row
                for stage in self.stages
                for row in query_records({"stage": stage.name}, stage.per_query, self.judgments)
            ]
        return [
            {"stage": stage.name, **stage.metrics}
            | {f"{share}_ms": value for share, value in stage.latency_ms.items()}
            | {"total_p50_ms": stage.total_latency_ms["p50"], "fallback_rate": stage.fallback_rate}
            | verdict_record(stage.against[before.name] if before else None)
            for before, stage in pairwise([None, *self.stages])
            if stage
        ]

    def to_df(self, *, per_query: bool = False) -> Any:
        return data_frame(self.to_records(per_query=per_query))

    def __repr__(self) -> str:
        return results_text(self.summary())

    def _repr_html_(self) -> str:
        summary = self.summary()
        notes = [protocol_text(self.protocol), *stage_notes(summary), *summary["advice"]]
        return as_html(stage_table(summary)) + as_html(verdict_table(summary), notes)


def query_records(system: Record, scores: Scores, judgments: Judgments) -> list[Record]:
    return [
        system
        | {"query_id": q.id, "query": q.text}
        | {metric: own.get(q.id) for metric, own in scores.items()}
        for q in judgments.queries
    ]


def verdict_record(test: Verdict | None) -> Record:
    return {name: test and getattr(test, name) for name in ("verdict", "difference", "p_value")}


def label_names(judgments: Judgments) -> dict[float, str]:
    """A name for every grade, best first. Fractional grades share a name with their neighbours."""
    grades = grades_in(judgments)
    if len(grades) <= MAX_LABELS:
        return {grade: judgments.labels.get(grade, f"Grade {grade:g}") for grade in grades}
    band = grades[0] / 4
    return {grade: f"Up to {math.ceil(grade / band) * band:.3g}" if grade else "Grade 0" for grade in grades}
