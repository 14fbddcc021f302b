"""Scores a TREC run against TREC judgments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError
from esstack.core.records import JudgedQuery, Judgments
from esstack.data.trec import Run, read_qrels, read_run
from esstack.evaluation.gains import Gains, choose_gains
from esstack.evaluation.metrics import DEFAULT_METRICS, Scorer
from esstack.evaluation.statistics import Estimate


@dataclass(frozen=True)
class RunScore:
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    protocol: dict[str, Any]
    empty_queries: list[str]
    """Judged, but the run has nothing for them. They score 0."""
    unjudged_queries: list[str]
    """They have no judgments, and are left out."""


def score(
    qrels: Path | str,
    run: Path | str,
    *,
    metrics: Sequence[str] = (),
    gains: str | None = None,
    relevant_from: float | None = None,
) -> RunScore:
    judgments = Judgments([JudgedQuery(id, id, grades) for id, grades in read_qrels(Path(qrels)).items()])
    if not judgments.queries:
        raise DataError(f"{qrels} holds no judgments.")
    ranked = read_run(Path(run))
    if not any(query.id in ranked for query in judgments.queries):
        raise DataError(f"{run} and {qrels} have no query id in common.")
    return score_run(judgments, ranked, choose_gains(judgments, gains, relevant_from), metrics)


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
