"""What each rewriter earns and costs: the queries that it changed are run again without it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from esstack.core import Request, Usage
from esstack.evaluation.metrics import MAIN_METRIC, Scorer
from esstack.evaluation.running import PipelineRun, run_of
from esstack.evaluation.statistics import Estimate
from esstack.ranking.pipeline import Pipeline


def measure_rewriters(
    pipeline: Pipeline, requests: Mapping[str, Request], runs: PipelineRun, scorer: Scorer
) -> list[dict[str, Any]]:
    """Scores are at the last stage before the LLM's, which would otherwise be paid for again."""
    stage = pipeline.last_free_stage
    rows = []
    for name in (rewriter.name for rewriter in pipeline.rewriters):
        made = {id: r for id, own in runs.rankings.items() for r in own.request.rewrites if r.name == name}
        if not made:
            continue
        changed = {id: requests[id] for id, rewrite in made.items() if rewrite.note}
        run = runs.stages[stage].run
        without = {**run, **run_of(pipeline.without(name), changed, stage)}
        affected = [id in changed for id in scorer.query_ids]
        before, after = (scorer.values(MAIN_METRIC, each)[affected] for each in (without, run))
        gain = Estimate.of(after - before) if changed else None
        fallbacks = Counter(rewrite.fallback for rewrite in made.values() if rewrite.fallback)
        usage = sum((rewrite.usage for rewrite in made.values()), Usage())
        rows.append(
            {
                "name": name,
                "stage": stage,
                "queries": len(changed),
                "without": gain and float(before.mean()),
                "with": gain and float(after.mean()),
                "difference": gain and gain.mean,
                "interval": gain and gain.interval(),
                "mean_ms": round(float(np.mean([ranking.rewriting_ms[name] for ranking in runs.timed])), 2),
                "fallbacks": dict(fallbacks),
                "usage": asdict(usage),
                "cost_per_1000_queries": usage.cost_per_1000(len(requests)),
                "notes": {id: made[id].note for id in changed},
            }
        )
    return rows
