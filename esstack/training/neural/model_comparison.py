"""Sets cross-encoder stages side by side: quality, calibration and speed."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from esstack.core import Run, Step
from esstack.core.progress import log
from esstack.evaluation.eval_set import EvalSet
from esstack.evaluation.metrics import MAIN_METRIC, Scorer
from esstack.evaluation.timing import time_queries
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.pipeline import Pipeline
from esstack.training.neural.sampling import top_gain

BINS = 10


def compare_models(
    eval_set: EvalSet, pipelines: Mapping[str, Pipeline], queries: Sequence[str]
) -> tuple[dict[str, Run], dict[str, dict[str, float | None]]]:
    """Each pipeline's run and figures."""
    log.info("Comparing the models...")
    timed = time_queries(list(pipelines.values()), {id: eval_set.requests[id] for id in queries})
    rankings, scorer = dict(zip(pipelines, timed, strict=True)), eval_set.scorer.only(queries)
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
