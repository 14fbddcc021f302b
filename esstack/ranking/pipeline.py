"""The one executor. Every command runs a `Pipeline`, so what is measured is what is served."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any, Self, TypeVar

from esstack.core import Hits, HitsByQuery, Product, Ranking, Request, check_query
from esstack.core.annotations import ExactMatch, OnlyFilters
from esstack.core.errors import UsageError
from esstack.index.search_index import SearchIndex
from esstack.ranking.contracts import BASELINE, Reranker, Retriever, Rewriter, Stage, as_stage, check_answer
from esstack.ranking.stage_cache import StageCache, cached, outputs_of, using

Id = TypeVar("Id")


@dataclass(frozen=True, repr=False)
class Pipeline:
    index: SearchIndex
    retrievers: Sequence[Retriever]
    """Each can be run alone. The last feeds the rerankers."""
    rerankers: Sequence[Reranker] = ()
    rewriters: Sequence[Rewriter] = ()
    cache: StageCache | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for kind in ("retrievers", "rerankers", "rewriters"):
            object.__setattr__(self, kind, list(map(as_stage, getattr(self, kind))))
        names = [stage.name for stage in self.all_stages]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"Two stages are named '{twice[0]}'. Give each a name of its own.")

    def __repr__(self) -> str:
        return f"Pipeline on '{self.index.name}': {' -> '.join(stage.name for stage in self.all_stages)}"

    @property
    def all_stages(self) -> list[Stage]:
        return [*self.rewriters, *self.retrievers, *self.rerankers]

    @property
    def stages(self) -> list[str]:
        """The names of those that give a ranking."""
        return [stage.name for stage in (*self.retrievers, *self.rerankers)]

    @property
    def last_free_stage(self) -> str:
        free = takewhile(lambda stage: not stage.paid, self.rerankers)
        return [self.retrievers[-1].name, *(stage.name for stage in free)][-1]

    @property
    def model_names(self) -> list[str]:
        return [stage.model_name for stage in self.all_stages if stage.model_name]

    def with_stage(self, stage: Any) -> Self:
        """A rewriter or retriever goes last among its kind, and a reranker before the LLM and the rules."""
        if hasattr(stage, "rerank"):
            at = len(list(takewhile(lambda other: not (other.paid or other.required), self.rerankers)))
            return replace(self, rerankers=[*self.rerankers[:at], stage, *self.rerankers[at:]])
        if hasattr(stage, "retrieve"):
            return replace(self, retrievers=[*self.retrievers, stage])
        if hasattr(stage, "rewrite"):
            return replace(self, rewriters=[*self.rewriters, stage])
        raise UsageError(
            f"{type(stage).__name__} is no stage: it needs a rewrite, retrieve or rerank method."
        )

    def without(self, *names: str) -> Self:
        """Without the rewriters and rerankers of these names."""
        removable = [stage.name for stage in (*self.rewriters, *self.rerankers)]
        if unknown := [name for name in names if name not in removable]:
            raise UsageError(f"Cannot leave out {unknown[0]!r}; only one of: {', '.join(removable)}.")
        return self.keeping(lambda stage: stage.name not in names)

    def keeping(self, wanted: Callable[[Stage], bool]) -> Self:
        """With only these rewriters and rerankers."""
        return replace(
            self,
            rewriters=list(filter(wanted, self.rewriters)),
            rerankers=list(filter(wanted, self.rerankers)),
        )

    def _until(self, stage: str | None) -> Self:
        if stage is None:
            return self
        if stage not in self.stages:
            raise UsageError(f"There is no stage '{stage}'. This pipeline has: {', '.join(self.stages)}.")
        count = self.stages.index(stage) + 1
        retrievers, rerankers = (
            self.retrievers[:count],
            self.rerankers[: max(0, count - len(self.retrievers))],
        )
        # Where the user's present query is only compared with, it gets none of our help.
        as_typed = stage == BASELINE and count < len(self.retrievers)
        return replace(
            self, retrievers=retrievers, rerankers=rerankers, rewriters=() if as_typed else self.rewriters
        )

    def warm_up(self, request: Request) -> None:
        """Load what loads on first use, and pay for nothing."""
        free = self.keeping(lambda stage: not stage.paid)
        for stage in free.all_stages:
            stage.warm_up()
        if not self.retrievers[-1].paid:
            free.run([request])

    def search(self, request: Request | str, *, top: int = 10, until: str | None = None) -> Hits:
        requests = [Request(request) if isinstance(request, str) else request]
        return self.with_products(self.run(requests, until), top)[0].hits(top)

    def search_all(
        self, requests: Mapping[str, Request], *, top: int = 10, until: str | None = None
    ) -> HitsByQuery:
        found = HitsByQuery()
        for batch in self.index.batches(requests):
            rankings = self.with_products(self.run([requests[id] for id in batch], until), top)
            found.update((id, ranking.hits(top)) for id, ranking in zip(batch, rankings, strict=True))
        return found

    def run_all(
        self, requests: Mapping[Id, Request], until: str | None = None
    ) -> Iterator[tuple[Id, Ranking]]:
        """Any number of requests, in batches that the index can bear."""
        for batch in self.index.batches(requests):
            yield from zip(batch, self.run([requests[id] for id in batch], until), strict=True)

    def run(self, requests: Sequence[Request], until: str | None = None) -> list[Ranking]:
        """Rank one batch, as far as the stage `until`. Its requests share each stage's time equally."""
        for request in requests:
            if not request.find(OnlyFilters):
                check_query(request.text)
        pipeline = self._until(until)
        for reranker in pipeline.rerankers:
            reranker.prepare()
        with using(self.cache):
            requests, rewriting_ms = pipeline._rewrite(requests)
            retriever = pipeline.retrievers[-1]
            # Exact matches belong to the list that is served. The others show what they found by themselves.
            feeds = retriever is self.retrievers[-1]
            key: Hashable = retriever.key, feeds
            rankings = cached(key, requests, partial(self._retrieve, retriever, feeds))
            for reranker in pipeline.rerankers:
                key, incoming = (key, reranker.key), dict(zip(requests, rankings, strict=True))
                rankings = cached(key, requests, partial(self._rerank, reranker, incoming))
        return [replace(r, rewriting_ms=own) for r, own in zip(rankings, rewriting_ms, strict=True)]

    def with_products(
        self, rankings: Sequence[Ranking], depth: int | Callable[[Request], int]
    ) -> list[Ranking]:
        """With the text of each ranking's head."""
        known, wanted = outputs_of(("products", self.index.key)), []
        for ranking in rankings:
            request = ranking.request
            # Of several variants under one id, the filters decide which is read.
            seen = known.setdefault((request.locale, *request.scope, "", *request.filters), {})
            head = ranking.ids[: depth(request) if callable(depth) else depth]
            wanted.append((ranking, seen, [id for id in head if id not in ranking.products]))
        fetched = self.index.fetch(
            [(r.request, [id for id in ids if id not in seen]) for r, seen, ids in wanted]
        )
        for (_, seen, _), found in zip(wanted, fetched, strict=True):
            seen.update(found)
        return [  # One that was deleted since the search still has its id.
            replace(ranking, products={**ranking.products, **{id: seen.get(id) or Product(id) for id in ids}})
            for ranking, seen, ids in wanted
        ]

    def _rewrite(self, requests: Sequence[Request]) -> tuple[list[Request], list[dict[str, float]]]:
        """The requests as the rewriters leave them, and for each the milliseconds by rewriter."""
        done, milliseconds = list(requests), [dict[str, float]() for _ in requests]
        places = [at for at, request in enumerate(requests) if not request.verbatim]
        for rewriter in self.rewriters if places else ():
            started = time.perf_counter()
            rewritten = cached(rewriter.key, [done[at] for at in places], rewriter.rewrite)
            each = _milliseconds_since(started) / len(places)
            if not all(isinstance(request, Request) for request in rewritten):
                raise UsageError(f"The stage '{rewriter.name}' must give a Request for each request.")
            for at, request in zip(places, rewritten, strict=True):
                spared = sum(rewrite.cached_ms for rewrite in request.rewrites[len(done[at].rewrites) :])
                done[at], milliseconds[at][rewriter.name] = request, each + spared
        return [replace(request, verbatim=True) for request in done], milliseconds

    def _retrieve(self, stage: Retriever, feeds: bool, requests: list[Request]) -> list[Ranking]:
        started, rankings = time.perf_counter(), stage.retrieve(requests)
        check_answer(stage, requests, rankings)
        if not stage.applies_filters:
            rankings = list(map(self._filtered, requests, rankings))
        if feeds:
            rankings = [r.with_first(q.find_all(ExactMatch)) for q, r in zip(requests, rankings, strict=True)]
        return _timed(rankings, requests, started)

    def _filtered(self, request: Request, ranking: Ranking) -> Ranking:
        ids = tuple(id for id in ranking.ids if request.candidates is None or id in request.candidates)
        passing = (
            self.index.present(replace(request, candidates=ids)) if request.filters or request.scope else ids
        )
        return ranking.with_last(ids=tuple(id for id in ids if id in passing))

    def _rerank(
        self, stage: Reranker, incoming: Mapping[Request, Ranking], requests: list[Request]
    ) -> list[Ranking]:
        started = time.perf_counter()
        rankings = stage.rerank(
            requests, self.with_products([incoming[r] for r in requests], stage.depth_for)
        )
        check_answer(stage, requests, rankings)
        if not stage.required:  # An exact match stays on top, whatever a model thinks.
            rankings = [
                ranking.with_first([id for id in request.find_all(ExactMatch) if id in ranking.ids])
                for request, ranking in zip(requests, rankings, strict=True)
            ]
        return _timed(rankings, requests, started)


def _timed(rankings: Sequence[Ranking], requests: Sequence[Request], started: float) -> list[Ranking]:
    each = _milliseconds_since(started) / len(rankings)
    return [
        replace(ranking.with_last(latency_ms=last.latency_ms if last.cached else each), request=request)
        for request, ranking in zip(requests, rankings, strict=True)
        for last in ranking.steps[-1:]
    ]


def _milliseconds_since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
