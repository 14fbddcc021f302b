"""The one pipeline behind `search`, `evaluate` and the Python API."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from esstack.elastic.index import SearchIndex
from esstack.errors import UsageError
from esstack.ranking.contracts import Reranker, Retriever, Rewriter
from esstack.records import Hit, Product, Ranking, Request

MAX_QUERY_CHARACTERS = 10_000
BASELINE = "baseline"
"""The name of the stage that is the user's present query."""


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

    def search(self, request: Request, *, top: int = 10, until: str | None = None) -> list[Hit]:
        return self.with_products([request], self.run([request], until), top)[0].hits(top)

    def run(self, requests: Sequence[Request], until: str | None = None) -> list[Ranking]:
        """Rank each request, as far as the stage `until`. A batch shares each stage's time equally."""
        retriever, rerankers = self._route(until)
        for request in requests:
            check_query(request.text)
        for reranker in rerankers:
            getattr(reranker, "prepare", lambda: None)()  # Its model may load while retrieval runs.
        started = time.perf_counter()
        for rewriter in self.rewriters:
            requests = rewriter.rewrite(requests)
        rankings = _timed(retriever.retrieve(requests), started)
        for reranker in rerankers:
            started = time.perf_counter()
            rankings = self.with_products(requests, rankings, reranker.depth)
            rankings = _timed(reranker.rerank(requests, rankings), started)
        return rankings

    def with_products(
        self, requests: Sequence[Request], rankings: Sequence[Ranking], depth: int
    ) -> list[Ranking]:
        """Fetch the text of each ranking's head, where it is not there yet."""
        missing = [[id for id in r.ids[:depth] if id not in r.products] for r in rankings]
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


def _timed(rankings: Sequence[Ranking], started: float) -> list[Ranking]:
    each = (time.perf_counter() - started) * 1000 / max(len(rankings), 1)
    return [
        ranking
        if last.cached
        else replace(ranking, steps=(*ranking.steps[:-1], replace(last, latency_ms=each)))
        for ranking in rankings
        for last in ranking.steps[-1:]
    ]
