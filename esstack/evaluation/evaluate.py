"""Scores every stage of a pipeline on judged queries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from esstack.core import Judgments, Usage
from esstack.evaluation.ablation import measure_rewriters
from esstack.evaluation.diagnosis import diagnose
from esstack.evaluation.eval_set import EvalSet, Protocol, titles_of
from esstack.evaluation.gains import grades_in
from esstack.evaluation.leaks import leaked
from esstack.evaluation.match_sets import measure_matches
from esstack.evaluation.metrics import MAIN_METRIC, UNJUDGED, Measure, Scorer
from esstack.evaluation.pairs_to_label import self_judging
from esstack.evaluation.record import make_record
from esstack.evaluation.results import SHOWN, Results, StageResult, label_names
from esstack.evaluation.results_folder import results_folder, save_results
from esstack.evaluation.running import StageRun, run_stages
from esstack.evaluation.slices import slice_queries
from esstack.evaluation.statistics import Estimate
from esstack.evaluation.timing import percentiles, sample_to_time
from esstack.evaluation.verdict import corrected, paired_test
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.pipeline import Pipeline


def evaluate(
    pipeline: Pipeline, judgments: Judgments, protocol: Protocol | None = None, *, repeats: int = 1
) -> Results:
    protocol = protocol or Protocol()
    eval_set = EvalSet(pipeline.index, judgments, protocol)
    scorer, requests, feeder = eval_set.scorer, eval_set.requests, pipeline.retrievers[-1]
    first, *further = (run_stages(pipeline, requests) for _ in range(repeats))
    stages = [
        _summarise(name, run, [again.stages[name] for again in further], eval_set, label_names(judgments))
        for name, run in first.stages.items()
    ]
    products = eval_set.top_products([stage.run for stage in stages])
    brands = {query: {product.brand for product in found.values()} for query, found in products.items()}
    trained_on = leaked(pipeline, eval_set.queries.values())
    rerank_depth = max((reranker.depth for reranker in pipeline.rerankers), default=0)
    findable = eval_set.findable()
    grades = {
        query: {id: eval_set.queries[query].grades[id] for id in ids} for query, ids in findable.items()
    }
    searched = first.rankings if protocol.candidates == "retrieved" else {}
    return Results(
        protocol={
            **eval_set.protocol,
            "mrr_cutoff": max(len(step.ids) for stage in stages for step in stage.steps.values()),
            "trained_queries": len(trained_on),
            "fusion": None,
            **feeder.audit(list(sample_to_time(requests).values())),
        },
        stages=_with_tests(stages, scorer),
        judgments=eval_set.judgments,
        scorer=scorer,
        diagnosis=diagnose(scorer, findable, first.stages[feeder.name].run, stages[-1].run, rerank_depth),
        matches=measure_matches(pipeline, searched, grades, grades_in(judgments)[0]),
        slices=slice_queries(eval_set.judgments.queries, brands, trained_on),
        titles=titles_of(products),
        rewriters=measure_rewriters(pipeline, requests, first, scorer),
        record={"protocol": asdict(protocol), "repeats": repeats, "trained_queries": trained_on},
    )


def evaluate_and_record(
    builder: PipelineBuilder, judgments: Judgments, protocol: Protocol, repeats: int, out: Path | None
) -> Results:
    """With what it takes to run it again, and written to `out`."""
    builder = builder.changed(llm_cache=False) if repeats > 1 else builder
    pipeline, settings = builder.pipeline, builder.settings
    folder = out and results_folder(out, pipeline.stages, [*judgments.files, *settings.files])
    results = evaluate(pipeline, judgments, protocol, repeats=repeats)
    if "llm" in pipeline.stages:
        results.protocol.update(self_judging(results.judgments, [settings.llm]))
    results.record.update(make_record(builder))
    if folder:
        save_results(results, folder)
    return results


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
        latency_ms=percentiles(stage.own_ms),
        total_latency_ms=percentiles(stage.total_ms),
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
