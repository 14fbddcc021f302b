"""Scores any run against any judgments, with no cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from esstack.core import Judgments, Run, as_tuple
from esstack.core.errors import DataError
from esstack.core.frames import Record, Tabular, aligned
from esstack.data.judgment_files import JudgmentSource, judgment_sources, read_judgments
from esstack.data.runs import RunSource, open_run
from esstack.data.tables.table import Dialect
from esstack.evaluation.gains import Gains, choose_gains
from esstack.evaluation.metrics import DEFAULT_METRICS, Scorer
from esstack.evaluation.report.tables import metric_title, protocol_text
from esstack.evaluation.statistics import Estimate

IDS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class RunScore(Tabular):
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    protocol: dict[str, Any]
    empty_queries: list[str]
    """Judged, but the run has nothing for them. They score 0."""
    unjudged_queries: list[str]
    """They have no judgments, and are left out."""

    def __getitem__(self, metric: str) -> float:
        return self.metrics[metric]

    def to_records(self) -> list[Record]:
        return [
            {"metric": name, "mean": mean}
            | dict(zip(("low", "high"), self.intervals.get(name, ()), strict=False))
            for name, mean in self.metrics.items()
        ]

    def __repr__(self) -> str:
        intervals = {name: "{:.4f}-{:.4f}".format(*bounds) for name, bounds in self.intervals.items()}
        rows = [
            [metric_title(name), f"{mean:.4f}", intervals.get(name, "")]
            for name, mean in self.metrics.items()
        ]
        lines = [aligned([["Metric", "Mean", "95% interval"], *rows]), protocol_text(self.protocol)]
        for ids, outcome in (
            (self.empty_queries, "judged queries have no hits and score 0"),
            (self.unjudged_queries, "queries have no judgments and are left out"),
        ):
            if ids:
                lines.append(
                    f"{len(ids):,} {outcome}: {', '.join(ids[:IDS_SHOWN])}{', ...' * (len(ids) > IDS_SHOWN)}"
                )
        return "\n".join(lines)


def score(
    qrels: JudgmentSource,
    run: RunSource,
    *,
    metrics: Sequence[str] = (),
    gains: str | None = None,
    relevant_from: float | None = None,
) -> RunScore:
    judgments = qrels if isinstance(qrels, Judgments) else read_judgments(judgment_sources(qrels), Dialect())
    ranked = open_run(run)
    if not any(query.id in ranked for query in judgments.queries):
        raise DataError(f"The run and {judgments.origin} have no query id in common.")
    return score_run(judgments, ranked, choose_gains(judgments, gains, relevant_from), as_tuple(metrics))


def score_run(judgments: Judgments, run: Run, gains: Gains, metrics: Sequence[str] = ()) -> RunScore:
    scorer = Scorer(judgments, gains, [*DEFAULT_METRICS, *metrics])
    judged, scores = set(scorer.query_ids), scorer.per_query(run)
    return RunScore(
        scorer.means(scores),
        {
            m.name: Estimate.of(list(scores[m.name].values())).interval(0)
            for m in scorer.measures
            if m.is_share
        },
        scorer.protocol(),
        [id for id in scorer.query_ids if not run.get(id)],
        [id for id in dict.fromkeys([*(query.id for query in judgments.queries), *run]) if id not in judged],
    )
