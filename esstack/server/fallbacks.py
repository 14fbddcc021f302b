"""Lets a reranker or an LLM's rewriting fail, or run out of time, without failing the search."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from esstack.core import Ranking, Request, Rewrite, Step
from esstack.core.errors import for_the_log
from esstack.core.progress import log
from esstack.ranking.contracts import Reranker, Rewriter, Stage
from esstack.ranking.pipeline import Pipeline

T = TypeVar("T")


class WithFallback(Rewriter, Reranker):
    def __init__(self, stage: Any, pool: ThreadPoolExecutor) -> None:
        self.name, self.stage, self.pool = stage.name, stage, pool

    def depth_for(self, request: Request) -> int:
        return int(self.stage.depth_for(request))

    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        # At most half of the time, so that a slow rewriter leaves the rerankers theirs.
        deadline = requests[0].deadline
        done = self._attempt(
            partial(self.stage.rewrite, requests), deadline and (deadline + time.monotonic()) / 2
        )
        if isinstance(done, str):
            return [request.rewritten(Rewrite(self.name, fallback=done)) for request in requests]
        return list(done)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        done = self._attempt(partial(self.stage.rerank, requests, rankings), requests[0].deadline)
        if isinstance(done, str):
            return [ranking.with_head(Step(self.name, (), fallback=done)) for ranking in rankings]
        return list(done)

    def _attempt(self, action: Callable[[], T], deadline: float | None) -> T | str:
        """The result, or why there is none."""
        if deadline is None:
            return action()
        if time.monotonic() < deadline:
            work = self.pool.submit(action)
            try:
                return work.result(deadline - time.monotonic())
            except TimeoutError:
                work.cancel()
            except Exception as error:
                log.warning("The stage %s failed: %s", self.name, for_the_log(error))
                return "failed"
        return "out of time"


def with_fallbacks(pipeline: Pipeline, pools: dict[str, ThreadPoolExecutor], workers: int) -> Pipeline:
    """Each stage has threads of its own, so that a hanging LLM cannot starve the cross-encoder."""

    def wrapped(stage: Stage) -> WithFallback:
        return WithFallback(
            stage, pools.setdefault(stage.name, ThreadPoolExecutor(workers, f"esstack-{stage.name}"))
        )

    return replace(
        pipeline,
        rewriters=[wrapped(rewriter) if rewriter.paid else rewriter for rewriter in pipeline.rewriters],
        rerankers=[s if s.required else wrapped(s) for s in pipeline.rerankers],
    )
