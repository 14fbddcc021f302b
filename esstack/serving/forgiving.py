"""Lets a reranker fail, or run out of time, without failing the search."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from esstack.progress import log
from esstack.ranking.contracts import Reranker
from esstack.ranking.pipeline import Pipeline
from esstack.records import Ranking, Request, Step


@dataclass(frozen=True)
class Forgiving:
    stage: Reranker
    pool: ThreadPoolExecutor

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def depth(self) -> int:
        return self.stage.depth

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        deadline, reason = requests[0].deadline, "out of time"
        if deadline is None:
            return self.stage.rerank(requests, rankings)
        if time.monotonic() < deadline:
            work = self.pool.submit(self.stage.rerank, requests, rankings)
            try:
                return work.result(deadline - time.monotonic())
            except TimeoutError:
                work.cancel()
            except Exception as error:
                log.warning("The stage %s failed: %s", self.name, error)
                reason = "failed"
        return [ranking.with_head(Step(self.name, (), fallback=reason)) for ranking in rankings]


def forgiving(pipeline: Pipeline, pools: dict[str, ThreadPoolExecutor], workers: int) -> Pipeline:
    """Each stage has threads of its own, so that a hanging LLM cannot starve the cross-encoder."""
    stages = [
        stage
        if getattr(stage, "essential", False)
        else Forgiving(
            stage, pools.setdefault(stage.name, ThreadPoolExecutor(workers, f"esstack-{stage.name}"))
        )
        for stage in pipeline.rerankers
    ]
    return replace(pipeline, rerankers=stages)
