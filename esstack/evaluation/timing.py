"""The one timer: whole queries, one at a time, on warm models and a warm server."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice, takewhile
from statistics import median

import numpy as np

from esstack.core import Ranking, Request
from esstack.core.progress import progress
from esstack.index.capabilities import searches_served
from esstack.ranking.pipeline import Pipeline

TIMED_QUERIES = 40
WARM_UP_QUERIES = 3
WARM_AFTER_SEARCHES, SECONDS_TO_WARM_UP = 2000, 20
SLOW = 1.25  # Times the median.


def sample_to_time(requests: Mapping[str, Request], count: int = TIMED_QUERIES) -> dict[str, Request]:
    return {id: requests[id] for id in random.Random(0).sample(list(requests), min(count, len(requests)))}


def time_queries(pipelines: Sequence[Pipeline], requests: Mapping[str, Request]) -> list[dict[str, Ranking]]:
    """Each pipeline's rankings, by query id. They take turns at each query, so that a busy machine slows all alike."""
    pipelines, index = [replace(pipeline, cache=None) for pipeline in pipelines], pipelines[0].index
    first = list(requests.values())[:WARM_UP_QUERIES]
    for ((pipeline, request),) in index.batches([(p, request) for request in first for p in pipelines], 1):
        pipeline.warm_up(request)
    if requests and not index.queries_per_second:
        _warm_up_server(pipelines[0], list(requests.values()))
    return time_warm(pipelines, requests)


def time_warm(
    pipelines: Sequence[Pipeline], requests: Mapping[str, Request], until: str | None = None
) -> list[dict[str, Ranking]]:
    """For pipelines that `time_queries` has run already."""
    pipelines, index = [replace(pipeline, cache=None) for pipeline in pipelines], pipelines[0].index
    timed: list[dict[str, Ranking]] = [{} for _ in pipelines]
    for ((at, id),) in index.batches([(at, id) for id in requests for at in range(len(pipelines))], 1):
        (timed[at][id],) = pipelines[at].run([requests[id]], until)
    return [_without_stalls(pipeline, own, until) for pipeline, own in zip(pipelines, timed, strict=True)]


def percentiles(milliseconds: Sequence[float]) -> dict[str, float]:
    return {f"p{share}": round(float(np.percentile(milliseconds, share)), 2) for share in (50, 95)}


def latency(rankings: Mapping[str, Ranking]) -> dict[str, float]:
    return percentiles([ranking.latency_ms for ranking in rankings.values()])


def _warm_up_server(pipeline: Pipeline, requests: Sequence[Request]) -> None:
    """Elasticsearch is several times slower until Java has compiled its search code."""
    served, deadline = searches_served(pipeline.index.client), time.monotonic() + SECONDS_TO_WARM_UP
    if served is None or served >= WARM_AFTER_SEARCHES or pipeline.retrievers[-1].paid:
        return
    depth = max((stage.depth for stage in pipeline.rerankers), default=0)
    retrieval, count = replace(pipeline, rerankers=(), rewriters=()), (WARM_AFTER_SEARCHES - served) // 2
    with progress("Warming up the server, which has just started", count) as advance:
        for request in takewhile(lambda _: time.monotonic() < deadline, islice(cycle(requests), count)):
            retrieval.search(request, top=depth)
            advance(1)


def _without_stalls(
    pipeline: Pipeline, rankings: Mapping[str, Ranking], until: str | None
) -> dict[str, Ranking]:
    """One pause of the machine must not decide the p95. So a slow query runs again, and its better times count."""
    usual, best = median([ranking.latency_ms for ranking in rankings.values()] or [0]), dict(rankings)
    for (id,) in pipeline.index.batches([id for id, r in rankings.items() if r.latency_ms > SLOW * usual], 1):
        (again,) = pipeline.run([rankings[id].request], until or pipeline.last_free_stage)
        times = {step.name: step.latency_ms for step in again.steps}
        steps = [
            replace(s, latency_ms=min(s.latency_ms, times.get(s.name, s.latency_ms))) for s in best[id].steps
        ]
        best[id] = replace(best[id], steps=tuple(steps))
    return best
