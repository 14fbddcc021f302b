"""The one pipeline behind `search`, `evaluate` and the Python API."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from esstack.core.errors import UsageError
from esstack.core.records import MAX_QUERY_CHARACTERS, Hits, Product, Ranking, Request
from esstack.index.search_index import SearchIndex
from esstack.ranking.contracts import BASELINE, Reranker, Retriever, Rewriter, is_paid, reach

MAX_HISTORY = 100


@dataclass(frozen=True)
class Pipeline:
    index: SearchIndex
    retrievers: Sequence[Retriever]
    """Each is a stage that can be run alone. The last feeds the rerankers."""
    rerankers: Sequence[Reranker] = ()
    rewriters: Sequence[Rewriter] = ()

    @property
    def stages(self) -> list[str]:
        return [retriever.name for retriever in self.retrievers] + [stage.name for stage in self.rerankers]

    @property
    def last_free_stage(self) -> str:
        """The last that runs without a language model's reranking."""
        free = takewhile(lambda stage: not is_paid(stage), self.rerankers)
        return [self.retrievers[-1].name, *(stage.name for stage in free)][-1]

    @property
    def model_names(self) -> list[str]:
        """Each is a name on the hub, or a folder."""
        return [
            name
            for part in (*self.retrievers, *self.rerankers)
            if (name := getattr(part, "model_name", None))
        ]

    def warm_up(self, request: Request) -> None:
        """Load what loads on first use, and pay for nothing."""
        free = [rewriter for rewriter in self.rewriters if not is_paid(rewriter)]
        for rewriter in free:
            getattr(rewriter, "warm_up", lambda: None)()
        replace(self, rewriters=free).run([request], self.last_free_stage)

    def search(self, request: Request, *, top: int = 10, until: str | None = None) -> Hits:
        return self.with_products([request], self.run([request], until), top)[0].hits(top)

    def run(self, requests: Sequence[Request], until: str | None = None) -> list[Ranking]:
        """Rank each request, as far as the stage `until`. A batch shares each stage's time equally."""
        retriever, rerankers = self._route(until)
        for request in requests:
            check_query(request.text)
        for reranker in rerankers:
            getattr(reranker, "prepare", lambda: None)()  # Its model may load while retrieval runs.
        started = time.perf_counter()
        feeds = retriever is self.retrievers[-1]
        as_typed = retriever.name == BASELINE and not feeds  # The user's present query gets none of our help.
        requests, rewriting_ms = (requests, {}) if as_typed else self.understand(requests)
        rankings = [
            replace(ranking.with_first(request.first * feeds), request=request, rewriting_ms=rewriting_ms)
            for request, ranking in zip(requests, retriever.retrieve(requests), strict=True)
        ]
        rankings = _timed(rankings, started, [sum(r.cached_ms for r in each.rewrites) for each in requests])
        for reranker in rerankers:
            started = time.perf_counter()
            rankings = self.with_products(requests, rankings, [reach(reranker, r) for r in requests])
            rankings = _timed(rerank(reranker, requests, rankings), started, [0] * len(requests))
        return rankings

    def understand(self, requests: Sequence[Request]) -> tuple[list[Request], dict[str, float]]:
        """The requests as the rewriters leave them, and the milliseconds that each took for one."""
        open_ = [request for request in requests if not request.verbatim]
        milliseconds = {}
        for rewriter in self.rewriters if open_ else ():
            started = time.perf_counter()
            open_ = rewriter.rewrite(open_)
            milliseconds[getattr(rewriter, "name", "")] = (time.perf_counter() - started) * 1000 / len(open_)
        done = iter(open_)
        return [r if r.verbatim else replace(next(done), verbatim=True) for r in requests], milliseconds

    def with_products(
        self, requests: Sequence[Request], rankings: Sequence[Ranking], depth: int | Sequence[int]
    ) -> list[Ranking]:
        """Fetch the text of each ranking's head, where it is not there yet."""
        depths = [depth] * len(rankings) if isinstance(depth, int) else depth
        missing = [
            [id for id in r.ids[:most] if id not in r.products]
            for r, most in zip(rankings, depths, strict=True)
        ]
        fetched = self.index.fetch(list(zip(requests, missing, strict=True)))
        # One deleted since the search still has its id.
        return [
            replace(
                ranking, products={**ranking.products, **{id: found.get(id) or Product(id) for id in ids}}
            )
            for ranking, ids, found in zip(rankings, missing, fetched, strict=True)
        ]

    def _route(self, until: str | None) -> tuple[Retriever, Sequence[Reranker]]:
        if until is not None and until not in self.stages:
            raise UsageError(f"There is no stage '{until}'. This pipeline has: {', '.join(self.stages)}.")
        count = self.stages.index(until) + 1 if until else len(self.stages)
        return self.retrievers[:count][-1], self.rerankers[: max(0, count - len(self.retrievers))]


def check_query(text: str) -> None:
    if not text.strip():
        raise UsageError("The query is empty.")
    if len(text) > MAX_QUERY_CHARACTERS:
        raise UsageError(f"The query has {len(text):,} characters; the limit is {MAX_QUERY_CHARACTERS:,}.")
    try:
        text.encode()
    except UnicodeError:
        raise UsageError("The query is not valid Unicode. Check the terminal's encoding.") from None


def rerank(stage: Reranker, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
    """An exact match stays on top whatever a model thinks. Only the shop's own rules overrule it."""
    reranked = stage.rerank(requests, rankings)
    if getattr(stage, "essential", False):
        return reranked
    return [
        after.with_first([id for id in request.first if id in after.ids])
        for request, after in zip(requests, reranked, strict=True)
    ]


def _timed(rankings: Sequence[Ranking], started: float, saved_ms: Sequence[float]) -> list[Ranking]:
    """`saved_ms` is what a cache spared each request."""
    each = (time.perf_counter() - started) * 1000 / max(len(rankings), 1)
    return [
        ranking
        if last.cached
        else replace(ranking, steps=(*ranking.steps[:-1], replace(last, latency_ms=each + saved)))
        for ranking, saved in zip(rankings, saved_ms, strict=True)
        for last in ranking.steps[-1:]
    ]
