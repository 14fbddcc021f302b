"""Runs judged queries through a pipeline: most in batches, and a sample one at a time for true latency."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from esstack.progress import progress
from esstack.ranking.pipeline import Pipeline
from esstack.records import Ranking, Request, Step

BATCH = 16
TIMED_QUERIES = 40
WARM_UP_QUERIES = 3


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

    def wait(self) -> None:
        if (early := self._next - time.monotonic()) > 0:
            time.sleep(early)
        self._next = time.monotonic() + self._gap


def run_queries(
    pipeline: Pipeline, requests: Mapping[str, Request], per_second: float | None = None
) -> dict[str, StageRun]:
    """By stage, in pipeline order. With `per_second`, queries go one at a time and no faster than that."""
    pace = Pace(per_second)
    size = 1 if per_second else BATCH
    stages = {name: StageRun() for name in pipeline.stages}
    ids = list(requests)
    timed = random.Random(0).sample(ids, min(TIMED_QUERIES, len(ids)))
    # An LLM is not warmed up: it would be paid twice.
    last_free = list(takewhile(lambda name: name != "llm", stages))[-1]
    for id in timed[:WARM_UP_QUERIES]:
        pace.wait()
        pipeline.run([requests[id]], last_free)

    def run(batch: Sequence[str], until: str | None) -> list[Ranking]:
        pace.wait()
        rankings = pipeline.run([requests[id] for id in batch], until)
        for id, ranking in zip(batch, rankings, strict=True):
            for step in ranking.steps:
                if step.name in stages:
                    stages[step.name].steps.setdefault(id, step)
        return rankings

    def run_in_batches(batched: Sequence[str], until: str | None, size: int) -> None:
        for start in range(0, len(batched), size):
            done = run(batched[start : start + size], until)
            advance(len(done) if until is None else 0)

    with progress("Running the queries", len(ids)) as advance:
        run_in_batches([id for id in ids if id not in timed], None, 1 if "llm" in stages else size)
        for id in timed:
            _note_times(run([id], None)[0], pipeline.stages[len(pipeline.retrievers) - 1 :], stages)
            advance(1)
        # The earlier retrievers ran inside the last one's round trip, if at all; alone, they have a time.
        for name in pipeline.stages[: len(pipeline.retrievers) - 1]:
            for id in timed:
                _note_times(run([id], name)[0], [name], stages)
            run_in_batches([id for id in ids if id not in stages[name].steps], name, size)
    for stage in stages.values():
        stage.steps = {id: stage.steps[id] for id in ids}
    return stages


def _note_times(ranking: Ranking, names: Sequence[str], stages: Mapping[str, StageRun]) -> None:
    total = 0.0
    for step in ranking.steps:
        if step.name in names:
            total += step.latency_ms
            stages[step.name].own_ms.append(step.latency_ms)
            stages[step.name].total_ms.append(total)
