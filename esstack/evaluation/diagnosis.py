"""Why the score is what it is, and what to try next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from esstack.core import Run
from esstack.evaluation.metrics import MAIN_METRIC, UNJUDGED, Scorer
from esstack.evaluation.statistics import Estimate

CEILING_DEPTHS = (10, 20, 30, 50, 100, 200, 500, 1000)
CAUSES = ("missing", "too_deep", "misordered")
"""Relevant products were never retrieved; were retrieved below the reranked head; or are in it but ranked low."""
NOTABLE = 0.03
SMALLEST_SLICE = 8


@dataclass(frozen=True)
class Diagnosis:
    ceilings: dict[int, float]
    """The best nDCG@10 that any reranker could reach on the top so many candidates."""
    attainable: dict[str, float]
    """By query, the score of a perfect ranking of the products that are in the index and pass its filters."""
    losses: dict[str, dict[str, float]]
    """By query, then by cause: its share of the distance from the attainable score."""

    def summary(self) -> dict[str, Any]:
        return {
            "ceilings": {str(depth): score for depth, score in self.ceilings.items()},
            "losses": {cause: fmean(loss[cause] for loss in self.losses.values()) for cause in CAUSES},
            "unattainable": {
                "share": 1 - fmean(self.attainable.values()),
                "queries": [query for query, score in self.attainable.items() if not score],
            },
        }


def diagnose(scorer: Scorer, findable: Run, candidates: Run, final: Run, rerank_depth: int) -> Diagnosis:
    """`findable` holds the judged products that each query could find at all."""

    def best_order(run: Run, depth: int | None = None) -> Any:
        best = {
            q: [
                *sorted(run[q][:depth], key=lambda id: -gains.get(id, 0)),
                *(run[q][depth:10] if depth else ()),
            ]
            for q, gains in scorer.gains.items()
        }
        return scorer.values(MAIN_METRIC, best)

    deepest = max(map(len, candidates.values()))
    depths = sorted({depth for depth in (*CEILING_DEPTHS, rerank_depth) if 0 < depth < deepest} | {deepest})
    ceilings = {depth: best_order(candidates, depth) for depth in depths}
    attainable, retrieved = best_order(findable), ceilings[deepest]
    reranked = ceilings[min(rerank_depth or deepest, deepest)]
    parts = np.array(
        [attainable - retrieved, retrieved - reranked, reranked - scorer.values(MAIN_METRIC, final)]
    )
    return Diagnosis(
        {depth: float(scores.mean()) for depth, scores in ceilings.items()},
        dict(zip(scorer.query_ids, attainable.tolist(), strict=True)),
        {
            query: dict(zip(CAUSES, row, strict=True))
            for query, row in zip(scorer.query_ids, parts.clip(0).T.tolist(), strict=True)
        },
    )


def summarise_slices(
    slices: Mapping[str, Sequence[str]], scores: Mapping[str, Mapping[str, float]]
) -> list[dict[str, Any]]:
    """`scores` are by stage, then by query."""
    rows = []
    for name, ids in slices.items():
        estimates = {stage: Estimate.of([by_query[id] for id in ids]) for stage, by_query in scores.items()}
        means = {stage: estimate.mean for stage, estimate in estimates.items()}
        intervals = {stage: estimate.interval(0) for stage, estimate in estimates.items()}
        rows.append({"name": name, "queries": len(ids), MAIN_METRIC: means, "intervals": intervals})
    return rows


def advise(summary: Mapping[str, Any]) -> list[str]:
    """A few sentences, each from figures in metrics.json."""
    stages, losses = summary["stages"], summary["diagnosis"]["losses"]
    last = stages[-1]
    score, advice = last["metrics"][MAIN_METRIC], []
    if trained := summary["protocol"].get("trained_queries"):
        advice.append(
            f"A model was trained on {trained:,} of these queries, so these scores are too high. "
            "Its card has the score on queries that it never saw."
        )
    tunable = [stage for stage in stages if stage["name"] != "baseline" or stage is last]
    best = max(tunable, key=lambda stage: stage["metrics"][MAIN_METRIC])
    if best["metrics"][MAIN_METRIC] > score + 0.005:
        advice.append(
            f"{best['name']} alone scores {best['metrics'][MAIN_METRIC]:.3f}, above the whole stack's {score:.3f}. "
            "`esstack tune` can give it more weight."
        )
    if last["fallback_rate"] > 0.01:
        advice.append(
            f"{last['name']} fell back on {last['fallback_rate']:.0%} of queries. Mend that before judging it."
        )
    unjudged = last["labels_top10"][UNJUDGED]
    if unjudged > 0.2 and summary["protocol"]["has_irrelevant"]:
        advice.append(
            f"{unjudged:.0%} of the final top 10 is unjudged and scores nothing. More labels come first: "
            "`esstack judge` has a model give them, and `esstack compare --export` lists them for people."
        )
    cause = max(CAUSES, key=lambda cause: losses[cause])
    if losses[cause] > NOTABLE:
        meaning = {
            "missing": "never retrieved. No reranker can mend that: try other field weights or another encoder",
            "too_deep": "retrieved, but below the reranked head. `esstack sweep depth` shows what reading deeper costs",
            "misordered": "among the candidates, but ranked too low. "
            "`esstack train ltr`, `esstack tune` or a stronger reranker may mend that",
        }[cause]
        advice.append(
            f"The largest loss, {losses[cause]:.3f} of {sum(losses.values()):.3f}, is relevant products that are "
            f"{meaning}."
        )
    weak = [
        row
        for row in summary["slices"]
        if row["queries"] >= SMALLEST_SLICE and row["intervals"][last["name"]][1] < score
    ]
    if weak:
        row = max(weak, key=lambda row: row["queries"] * (score - row[MAIN_METRIC][last["name"]]))
        advice.append(
            f"The slice '{row['name']}' ({row['queries']} queries) scores {row[MAIN_METRIC][last['name']]:.3f}. "
            "Read its worst queries in the report."
        )
    low, high = last["intervals"][MAIN_METRIC]
    if high - low > 0.12:
        advice.append(f"The score is only known to within {(high - low) / 2:.2f}. Judge more queries.")
    return advice
