"""Scores every stage of a pipeline on judged queries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from esstack.core.errors import DataError, UsageError
from esstack.core.files import fingerprint
from esstack.core.progress import log
from esstack.core.records import JudgedQuery, Judgments, Product, Request, Usage
from esstack.evaluation.ablation import measure_rewriters
from esstack.evaluation.coverage import missing_products
from esstack.evaluation.diagnosis import diagnose
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.leaks import leaked
from esstack.evaluation.metrics import DEFAULT_METRICS, MAIN_METRIC, UNJUDGED, Measure, Scorer
from esstack.evaluation.results import SHOWN, Results, StageResult, label_names
from esstack.evaluation.running import BATCH, TIMED_QUERIES, Pace, StageRun, run_queries
from esstack.evaluation.slices import slice_queries
from esstack.evaluation.statistics import Estimate
from esstack.evaluation.verdict import corrected, paired_test
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.pipeline import Pipeline, check_query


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


class EvalSet:
    """Judged queries, checked against an index and made ready to run and to score."""

    def __init__(self, pipeline: Pipeline, judgments: Judgments, protocol: Protocol) -> None:
        gains = choose_gains(judgments, protocol.gains, protocol.relevant_from)
        whole_list = ["ndcg"] if protocol.candidates == "judged" else []
        self.scorer = Scorer(judgments, gains, [*DEFAULT_METRICS, *whole_list, *protocol.metrics])
        self.queries = {query.id: query for query in judgments.queries if query.id in self.scorer.gains}
        self.judgments = replace(judgments, queries=list(self.queries.values()))
        self.requests = {id: to_request(query, protocol) for id, query in self.queries.items()}
        index = pipeline.index
        self.missing = missing_products(index, judgments)
        # Tags and traffic are left out: they change no score.
        scored = sorted(
            fingerprint(
                [
                    q.text,
                    q.locale,
                    q.filters,
                    q.parameters,
                    {id: float(g) for id, g in q.grades.items()},
                    q.id,
                ]
            )
            for q in self.queries.values()
        )
        self.protocol = {
            **self.scorer.protocol(),
            "products": index.count(),
            "candidates": protocol.candidates,
            "filters": list(protocol.filters),
            "unjudged_queries": len(judgments.queries) - len(self.queries),
            "missing_products": len(self.missing),
            "has_irrelevant": self.scorer.has_irrelevant,
            "judgments": judgments.origin,
            "judgments_hash": fingerprint(scored),
            "index": index.name,
            "locales": list(index.locales),
        }


def evaluate(
    pipeline: Pipeline,
    judgments: Judgments,
    protocol: Protocol | None = None,
    *,
    queries_per_second: float | None = None,
    repeats: int = 1,
) -> Results:
    protocol = protocol or Protocol()
    eval_set = EvalSet(pipeline, judgments, protocol)
    scorer, names = eval_set.scorer, label_names(judgments)
    first, *further = (run_queries(pipeline, eval_set.requests, queries_per_second) for _ in range(repeats))
    runs = first.stages
    stages = [
        _summarise(name, run, [again.stages[name] for again in further], eval_set, names)
        for name, run in runs.items()
    ]
    products = _shown_products(pipeline, eval_set.requests, runs, queries_per_second)
    trained_on = leaked(pipeline, eval_set.queries.values())
    feeder = pipeline.retrievers[-1]
    rerank_depth = max((reranker.depth for reranker in pipeline.rerankers), default=0)
    return Results(
        protocol={
            **eval_set.protocol,
            "mrr_cutoff": max(len(step.ids) for run in runs.values() for step in run.steps.values()),
            "trained_queries": len(trained_on),
            "fusion": _fusion(feeder, eval_set, queries_per_second)
            if isinstance(feeder, HybridRetriever)
            else None,
        },
        stages=_with_tests(stages, scorer),
        judgments=eval_set.judgments,
        scorer=scorer,
        diagnosis=diagnose(
            scorer,
            _findable(eval_set, pipeline, queries_per_second),
            runs[feeder.name].run,
            stages[-1].run,
            rerank_depth,
        ),
        slices=slice_queries(
            eval_set.judgments.queries,
            {q: {p.brand for p in found.values()} for q, found in products.items()},
            trained_on,
        ),
        titles={query: {id: p.title for id, p in found.items()} for query, found in products.items()},
        rewriters=measure_rewriters(pipeline, eval_set.requests, first, scorer, queries_per_second),
        record={"protocol": asdict(protocol), "repeats": repeats, "trained_queries": trained_on},
    )


def to_request(query: JudgedQuery, protocol: Protocol) -> Request:
    try:
        check_query(query.text)
    except UsageError as error:
        raise DataError(f"Judged query {query.id}: {error}") from None
    candidates = tuple(query.grades) if protocol.candidates == "judged" else None
    return Request(
        query.text, query.locale, candidates, query.filters, query.parameters, tuple(protocol.filters)
    )


def _summarise(
    name: str, stage: StageRun, repeats: Sequence[StageRun], eval_set: EvalSet, names: Mapping[float, str]
) -> StageResult:
    scorer = eval_set.scorer
    scores, steps = scorer.per_query(stage.run), list(stage.steps.values())
    plain = {
        metric: list(by_query.values())
        for metric, by_query in scores.items()
        if Measure.parse(metric).is_share
    }
    weights = [query.traffic_weight for query in eval_set.queries.values()]
    weighted = (
        {metric: Estimate.of(values, weights) for metric, values in plain.items()} if any(weights) else {}
    )
    top = Counter(
        names.get(eval_set.queries[query].grades.get(id, -1), UNJUDGED)
        for query, step in stage.steps.items()
        for id in step.ids[:SHOWN]
    )
    fallbacks = Counter(step.fallback for step in steps if step.fallback)
    repeated = [float(scorer.values(MAIN_METRIC, again.run).mean()) for again in (stage, *repeats)]
    return StageResult(
        name=name,
        metrics=scorer.means(scores),
        intervals={metric: Estimate.of(values).interval(0) for metric, values in plain.items()},
        weighted={
            metric: {"mean": found.mean, "interval": found.interval(0)} for metric, found in weighted.items()
        },
        repeats={MAIN_METRIC: repeated, "deviation": float(np.std(repeated, ddof=1))} if repeats else None,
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


def _with_tests(stages: Sequence[StageResult], scorer: Scorer) -> list[StageResult]:
    """Each stage against the one before, and against the first, which is the user's baseline if there is one."""
    by_name = {stage.name: stage for stage in stages}
    pairs = list({(a.name, b.name): None for before, b in pairwise(stages) for a in (before, stages[0])})
    verdicts = corrected([paired_test(scorer, MAIN_METRIC, by_name[a].run, by_name[b].run) for a, b in pairs])
    return [
        replace(
            stage,
            against={a: verdict for (a, b), verdict in zip(pairs, verdicts, strict=True) if b == stage.name},
        )
        for stage in stages
    ]


def _fusion(hybrid: HybridRetriever, eval_set: EvalSet, per_second: float | None) -> str:
    """`export` hands out the native request, so what was measured must hold for it too."""
    method = hybrid.settings.fusion
    if not hybrid.native:
        return f"{method}, in Python"
    pace, differing = Pace(per_second), 0
    for request in (checked := list(eval_set.requests.values())[:TIMED_QUERIES]):
        pace.wait()
        differing += not hybrid.agrees_with_native(request)
    if differing:
        log.warning(
            "The server's %s fusion differs from esstack's on %d of %d queries.",
            method,
            differing,
            len(checked),
        )
        return f"{method}, native, but unlike esstack's own on {differing} of {len(checked)} queries"
    return f"{method}, native"


def _findable(eval_set: EvalSet, pipeline: Pipeline, per_second: float | None) -> dict[str, list[str]]:
    """For each query, its products of any gain that are in the index and pass its filters."""
    pace, findable = Pace(per_second), {}
    for id, request in eval_set.requests.items():
        gains = eval_set.scorer.gains[id]
        ids = [
            product
            for product in gains
            if gains[product] and (request.locale, product) not in eval_set.missing
        ]
        if ids and (request.filters or request.scope):
            pace.wait()
            ids = list(pipeline.index.present(replace(request, candidates=tuple(ids))))
        findable[id] = ids
    return findable


def _shown_products(
    pipeline: Pipeline,
    requests: Mapping[str, Request],
    runs: Mapping[str, StageRun],
    per_second: float | None,
) -> dict[str, dict[str, Product]]:
    """The top of every stage, with no more text than a report shows."""
    queries, products = list(requests), {}
    pace, size = Pace(per_second), 1 if per_second else BATCH
    for start in range(0, len(queries), size):
        pace.wait()
        batch = queries[start : start + size]
        wanted = [
            (requests[q], list({id: None for run in runs.values() for id in run.steps[q].ids[:SHOWN]}))
            for q in batch
        ]
        for query, found in zip(batch, pipeline.index.fetch(wanted), strict=True):
            products[query] = {id: Product(id, p.label, p.brand) for id, p in found.items()}
    return products


def _percentiles(milliseconds: Sequence[float]) -> dict[str, Any]:
    return {f"p{share}": round(float(np.percentile(milliseconds, share)), 2) for share in (50, 95)}
