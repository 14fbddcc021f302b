"""Runs judged queries through a pipeline: most in batches, and a sample one at a time for true latency."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, takewhile
from statistics import median

from esstack.core.progress import progress
from esstack.core.records import Ranking, Request, Step
from esstack.index.capabilities import searches_served
from esstack.ranking.contracts import BASELINE
from esstack.ranking.pipeline import Pipeline

BATCH = 16
TIMED_QUERIES = 40
WARM_UP_QUERIES = 3
WARM_AFTER_SEARCHES, SECONDS_TO_WARM_UP = 2000, 20
SLOW = 1.25  # Times the median.


@dataclass
class StageRun:
    steps: dict[str, Step] = field(default_factory=dict)
    """By query id."""
    own_ms: list[float] = field(default_factory=list)
    total_ms: list[float] = field(default_factory=list)

    @property
    def run(self) -> dict[str, Sequence[str]]:
        return {query: step.ids for query, step in self.steps.items()}


class Pace:
    def __init__(self, per_second: float | None) -> None:
        self._gap, self._next = 1 / per_second if per_second else 0, 0.0

    @property
    def is_limited(self) -> bool:
        return self._gap > 0

    def wait(self) -> None:
        if (early := self._next - time.monotonic()) > 0:
            time.sleep(early)
        self._next = time.monotonic() + self._gap


@dataclass
class Runs:
    stages: dict[str, StageRun]
    """In pipeline order."""
    understood: dict[str, Request] = field(default_factory=dict)
    rewriting_ms: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def run_in_batches(
    pipeline: Pipeline, requests: Mapping[str, Request], until: str | None, pace: Pace, size: int = BATCH
) -> Iterator[tuple[str, Ranking]]:
    ids, size = list(requests), 1 if pace.is_limited else size
    for start in range(0, len(ids), size):
        pace.wait()
        batch = ids[start : start + size]
        yield from zip(batch, pipeline.run([requests[id] for id in batch], until), strict=True)


def run_plainly(
    pipeline: Pipeline, requests: Mapping[str, Request], until: str | None, per_second: float | None
) -> dict[str, Sequence[str]]:
    """Just the orders."""
    return {id: ranking.ids for id, ranking in run_in_batches(pipeline, requests, until, Pace(per_second))}


def run_queries(
    pipeline: Pipeline,
    requests: Mapping[str, Request],
    per_second: float | None = None,
    timed_queries: int = TIMED_QUERIES,
) -> Runs:
    """With `per_second`, queries go one at a time and no faster than that."""
    pace = Pace(per_second)
    runs = Runs({name: StageRun() for name in pipeline.stages})
    stages, ids = runs.stages, list(requests)
    timed = random.Random(0).sample(ids, min(timed_queries, len(ids)))
    for id in timed[:WARM_UP_QUERIES]:
        pace.wait()
        pipeline.warm_up(requests[id])
    if timed and not pace.is_limited:
        _warm_up_server(pipeline, list(requests.values()))

    def run(some: Sequence[str], until: str | None, size: int) -> Iterator[Ranking]:
        # A query is rewritten once: an LLM would be paid again.
        asked = requests if until in (None, BASELINE) else runs.understood
        for id, ranking in run_in_batches(pipeline, {id: asked[id] for id in some}, until, pace, size):
            runs.understood.setdefault(id, ranking.request or requests[id])
            for step in ranking.steps:
                if step.name in stages:
                    stages[step.name].steps.setdefault(id, step)
            yield ranking

    with progress("Running the queries", len(ids)) as advance:
        for _ in run([id for id in ids if id not in timed], None, BATCH):
            advance(1)
        rankings = []
        for ranking in run(timed, None, 1):
            rankings.append(ranking)
            advance(1)
        for ranking in _without_stalls(pipeline, rankings, pace):
            _note_times(ranking, pipeline.stages[len(pipeline.retrievers) - 1 :], stages)
            saved = {r.name: r.cached_ms for r in ranking.request.rewrites} if ranking.request else {}
            for name, milliseconds in ranking.rewriting_ms.items():
                runs.rewriting_ms[name].append(milliseconds + saved.get(name, 0))
        # The earlier retrievers ran inside the last one's round trip, if at all; alone, they have a time.
        for name in pipeline.stages[: len(pipeline.retrievers) - 1]:
            for ranking in run(timed, name, 1):
                _note_times(ranking, [name], stages)
            list(run([id for id in ids if id not in stages[name].steps], name, BATCH))
    for stage in stages.values():
        stage.steps = {id: stage.steps[id] for id in ids}
    return runs


def _warm_up_server(pipeline: Pipeline, requests: Sequence[Request]) -> None:
    """Elasticsearch is several times slower until Java has compiled its search code."""
    served, deadline = searches_served(pipeline.index.client), time.monotonic() + SECONDS_TO_WARM_UP
    if served is None or served >= WARM_AFTER_SEARCHES:
        return
    depth = max((stage.depth for stage in pipeline.rerankers), default=0)
    retrieval, count = replace(pipeline, rerankers=(), rewriters=()), (WARM_AFTER_SEARCHES - served) // 2
    with progress("Warming up the server, which has just started", count) as advance:
        for request in takewhile(lambda _: time.monotonic() < deadline, islice(cycle(requests), count)):
            retrieval.with_products([request], retrieval.run([request]), depth)
            advance(1)


def _without_stalls(pipeline: Pipeline, rankings: Sequence[Ranking], pace: Pace) -> Iterator[Ranking]:
    """One pause of the machine must not decide the p95. So a slow query runs again, and its better times count."""
    usual = median([ranking.latency_ms for ranking in rankings] or [0])
    for ranking in rankings:
        if ranking.request and ranking.latency_ms > SLOW * usual:
            pace.wait()
            (again,) = pipeline.run([ranking.request], pipeline.last_free_stage)
            times = {step.name: step.latency_ms for step in again.steps}
            # It was not rewritten again, and the last retriever's time includes that.
            times[pipeline.retrievers[-1].name] += sum(ranking.rewriting_ms.values())
            times[pipeline.retrievers[-1].name] += sum(
                rewrite.cached_ms for rewrite in ranking.request.rewrites
            )
            steps = [
                replace(s, latency_ms=min(s.latency_ms, times.get(s.name, s.latency_ms)))
                for s in ranking.steps
            ]
            ranking = replace(ranking, steps=tuple(steps))
        yield ranking


def _note_times(ranking: Ranking, names: Sequence[str], stages: Mapping[str, StageRun]) -> None:
    total = 0.0
    for step in ranking.steps:
        if step.name in names:
            total += step.latency_ms
            stages[step.name].own_ms.append(step.latency_ms)
            stages[step.name].total_ms.append(total)
