"""Sets cross-encoder stages side by side: quality, calibration and speed."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from esstack.core.progress import progress
from esstack.core.records import Ranking, Step
from esstack.data.trec import Run
from esstack.evaluation.metrics import MAIN_METRIC, Scorer
from esstack.evaluation.running import Pace
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.pipeline import Pipeline
from esstack.training.method import Workshop
from esstack.training.neural.sampling import top_gain

BINS = 10


def line_up(
    shop: Workshop, pipelines: Mapping[str, Pipeline], queries: Sequence[str]
) -> tuple[dict[str, Run], dict[str, dict[str, float | None]]]:
    """Each pipeline's run and figures. They take turns at each query, so that a busy machine slows all alike."""
    assert shop.eval_set
    rankings: dict[str, dict[str, Ranking]] = {name: {} for name in pipelines}
    pace, scorer = Pace(shop.per_second), shop.eval_set.scorer.only(queries)
    with progress("Comparing the models", len(queries)) as advance:
        for id in queries:
            for name, pipeline in pipelines.items():
                pace.wait()
                (rankings[name][id],) = pipeline.run([shop.eval_set.requests[id]])
            advance(1)
    runs: dict[str, Run] = {name: {id: r.ids for id, r in own.items()} for name, own in rankings.items()}
    figures = {}
    for name, own in rankings.items():
        steps = {id: step for id, r in own.items() if (step := r.step(CrossEncoderReranker.name))}
        figures[name] = {
            MAIN_METRIC: round(float(scorer.values(MAIN_METRIC, runs[name]).mean()), 4),
            "calibration error": _calibration_of(steps, scorer),
            "stage ms": round(statistics.median(s.latency_ms for s in steps.values()), 1) if steps else None,
        }
    return runs, figures


def calibration_error(logits: Sequence[float], shares: Sequence[float]) -> float:
    """The expected calibration error: how far the logit's sigmoid is from the share of the top gain."""
    expected = expit(np.asarray(logits))
    bins = np.minimum((expected * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, expected - np.asarray(shares))).sum() / len(expected))


def _calibration_of(steps: Mapping[str, Step], scorer: Scorer) -> float | None:
    """Over the judged products that the stage read."""
    top = top_gain(scorer)
    pairs = [
        (logit, scorer.gains[query][id] / top)
        for query, step in steps.items()
        for id, logit in step.logits.items()
        if id in scorer.gains[query]
    ]
    return round(calibration_error(*zip(*pairs, strict=True)), 3) if pairs else None
