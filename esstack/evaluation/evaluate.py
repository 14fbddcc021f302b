"""Scores every stage of a pipeline on judged queries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from esstack.errors import DataError, UsageError
from esstack.evaluation.coverage import missing_products
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import DEFAULT_METRICS, Scorer
from esstack.evaluation.results import UNJUDGED, Results, StageResult, label_names
from esstack.evaluation.running import StageRun, run_queries
from esstack.evaluation.scoring import scoring_protocol
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.pipeline import Pipeline, check_query
from esstack.records import JudgedQuery, Judgments, Request, Usage


@dataclass(frozen=True)
class Protocol:
    """How to score. Figures compare only under the same protocol."""

    gains: str | None = None
    relevant_from: float | None = None
    candidates: Literal["retrieved", "judged"] = "retrieved"
    """`judged` ranks each query's judged list instead of searching the index, as in ESCI's task 1."""
    metrics: Sequence[str] = ()
    """Beyond the usual four."""
    filters: Sequence[str] = ()
    """Apply to every query, beside its own."""


def evaluate(
    pipeline: Pipeline,
    judgments: Judgments,
    protocol: Protocol | None = None,
    queries_per_second: float | None = None,
) -> Results:
    protocol = protocol or Protocol()
    gains = choose_gains(judgments, protocol.gains, protocol.relevant_from)
    whole_list = ["ndcg"] if protocol.candidates == "judged" else []
    scorer = Scorer(judgments, gains, [*DEFAULT_METRICS, *whole_list, *protocol.metrics])
    judged = set(scorer.query_ids)
    queries = {query.id: query for query in judgments.queries if query.id in judged}
    index = pipeline.index
    missing = missing_products(index, judgments)
    requests = {id: to_request(query, protocol) for id, query in queries.items()}
    runs = run_queries(pipeline, requests, queries_per_second)
    names = label_names(judgments)
    last_retriever = pipeline.retrievers[-1]
    return Results(
        protocol={
            **scoring_protocol(scorer, gains),
            "products": index.count(),
            "candidates": protocol.candidates,
            "mrr_cutoff": max(len(step.ids) for run in runs.values() for step in run.steps.values()),
            "unjudged_queries": len(judgments.queries) - len(queries),
            "missing_products": len(missing),
            "filters": list(protocol.filters),
            "judgments": judgments.origin,
            "index": index.name,
            "locales": list(index.locales),
            "fusion": last_retriever.description if isinstance(last_retriever, HybridRetriever) else None,
        },
        stages=[_summarise(name, run, scorer, queries, names) for name, run in runs.items()],
        judgments=Judgments(list(queries.values()), judgments.labels, judgments.origin),
    )


def to_request(query: JudgedQuery, protocol: Protocol) -> Request:
    try:
        check_query(query.text)
    except UsageError as error:
        raise DataError(f"Judged query {query.id}: {error}") from None
    candidates = tuple(query.grades) if protocol.candidates == "judged" else None
    return Request(
        query.text, query.locale, candidates, (*protocol.filters, *query.filters), query.parameters
    )


def _summarise(
    name: str, stage: StageRun, scorer: Scorer, queries: Mapping[str, JudgedQuery], names: Mapping[float, str]
) -> StageResult:
    scores = scorer.per_query(stage.run)
    steps = list(stage.steps.values())
    top = Counter(
        names.get(queries[query].grades.get(id, -1), UNJUDGED)
        for query, step in stage.steps.items()
        for id in step.ids[:10]
    )
    fallbacks = Counter(step.fallback for step in steps if step.fallback)
    return StageResult(
        name=name,
        metrics=scorer.means(scores),
        latency_ms=_percentiles(stage.own_ms),
        total_latency_ms=_percentiles(stage.total_ms),
        fallback_rate=fallbacks.total() / len(steps),
        fallbacks=dict(fallbacks),
        usage=sum((step.usage for step in steps), Usage()),
        labels_top10={label: top[label] / max(top.total(), 1) for label in [*names.values(), UNJUDGED]},
        empty_queries=sum(not step.ids for step in steps),
        per_query=scores,
        steps=stage.steps,
    )


def _percentiles(milliseconds: Sequence[float]) -> dict[str, Any]:
    return {f"p{share}": round(float(np.percentile(milliseconds, share)), 2) for share in (50, 95)}
