"""Runs queries through every stage of a pipeline: most in batches, and a sample one at a time for true latency."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from esstack.core import Ranking, Request, Run, Step
from esstack.core.progress import progress
from esstack.evaluation.timing import TIMED_QUERIES, sample_to_time, time_queries, time_warm
from esstack.ranking.contracts import BASELINE
from esstack.ranking.pipeline import Id, Pipeline


@dataclass
class StageRun:
    steps: dict[str, Step] = field(default_factory=dict)
    """By query id."""
    own_ms: list[float] = field(default_factory=list)
    total_ms: list[float] = field(default_factory=list)

    @property
    def run(self) -> dict[str, Sequence[str]]:
        return {query: step.ids for query, step in self.steps.items()}


@dataclass
class PipelineRun:
    stages: dict[str, StageRun]
    """In pipeline order."""
    rankings: dict[str, Ranking]
    """The whole pipeline's, without their products."""
    timed: list[Ranking]


def rankings_of(
    pipeline: Pipeline, requests: Mapping[Id, Request], until: str | None = None
) -> Iterator[tuple[Id, Ranking]]:
    with progress("Running the queries", len(requests)) as advance:
        for pair in pipeline.run_all(requests, until):
            advance(1)
            yield pair


def run_of(pipeline: Pipeline, requests: Mapping[str, Request], until: str | None = None) -> Run:
    return {id: ranking.ids for id, ranking in pipeline.run_all(requests, until)}


def run_stages(
    pipeline: Pipeline, requests: Mapping[str, Request], timed_queries: int = TIMED_QUERIES
) -> PipelineRun:
    stages, final = {name: StageRun() for name in pipeline.stages}, dict[str, Ranking]()
    sample = sample_to_time(requests, timed_queries)

    def keep(id: str, ranking: Ranking) -> None:
        final.setdefault(id, replace(ranking, products={}))
        for step in ranking.steps:
            if step.name in stages:
                stages[step.name].steps.setdefault(id, step)

    def keep_with_times(rankings: Mapping[str, Ranking], names: Sequence[str]) -> None:
        for id, ranking in rankings.items():
            keep(id, ranking)
            total = sum(ranking.rewriting_ms.values())
            for step in (step for step in ranking.steps if step.name in names):
                total += step.latency_ms
                stages[step.name].own_ms.append(step.latency_ms)
                stages[step.name].total_ms.append(total)

    for pair in rankings_of(pipeline, {id: r for id, r in requests.items() if id not in sample}):
        keep(*pair)
    feeder, (timed,) = len(pipeline.retrievers) - 1, time_queries([pipeline], sample)
    keep_with_times(timed, pipeline.stages[feeder:])
    # The earlier retrievers ran inside the last one's round trip, if at all; alone, they have a time.
    for name in pipeline.stages[:feeder]:
        # A query is rewritten once: an LLM would be paid again.
        asked = requests if name == BASELINE else {id: ranking.request for id, ranking in final.items()}
        keep_with_times(time_warm([pipeline], {id: asked[id] for id in sample}, name)[0], [name])
        for pair in pipeline.run_all(
            {id: asked[id] for id in requests if id not in stages[name].steps}, name
        ):
            keep(*pair)
    for stage in stages.values():
        stage.steps = {id: stage.steps[id] for id in requests}
    return PipelineRun(stages, final, list(timed.values()))
