"""Lets a reranker or an LLM's rewriting fail, or run out of time, without failing the search."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from esstack.core.errors import for_the_log
from esstack.core.progress import log
from esstack.core.records import Ranking, Request, Rewrite, Step
from esstack.ranking.contracts import is_paid, reach
from esstack.ranking.pipeline import Pipeline

T = TypeVar("T")


@dataclass(frozen=True)
class WithFallback:
    """Stands in for a reranker or for a rewriter."""

    part: Any
    pool: ThreadPoolExecutor

    @property
    def name(self) -> str:
        return str(self.part.name)

    @property
    def depth(self) -> int:
        return int(self.part.depth)

    def depth_for(self, request: Request) -> int:
        return reach(self.part, request)

    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        # At most half of the time, so that a slow rewriter leaves the rerankers theirs.
        deadline = requests[0].deadline
        done = self._attempt(
            partial(self.part.rewrite, requests), deadline and (deadline + time.monotonic()) / 2
        )
        if isinstance(done, str):
            return [request.rewritten(Rewrite(self.name, fallback=done)) for request in requests]
        return list(done)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        done = self._attempt(partial(self.part.rerank, requests, rankings), requests[0].deadline)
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


def forgiving(pipeline: Pipeline, pools: dict[str, ThreadPoolExecutor], workers: int) -> Pipeline:
    """Each stage has threads of its own, so that a hanging LLM cannot starve the cross-encoder."""

    def wrapped(part: Any) -> WithFallback:
        return WithFallback(
            part, pools.setdefault(part.name, ThreadPoolExecutor(workers, f"esstack-{part.name}"))
        )

    return replace(
        pipeline,
        rewriters=[wrapped(rewriter) if is_paid(rewriter) else rewriter for rewriter in pipeline.rewriters],
        rerankers=[s if getattr(s, "essential", False) else wrapped(s) for s in pipeline.rerankers],
    )
