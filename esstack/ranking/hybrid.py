"""Fuses BM25 and kNN. Each runs once: both lists come back in one round trip, or else the server fuses them."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from math import isclose

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import ExactMatch, Subquery
from esstack.core.progress import log
from esstack.core.settings.defaults import dense_share, similarity_floor
from esstack.index.capabilities import missing_fusion, why_no_native_fusion
from esstack.index.errors import RefusedError
from esstack.index.requests import Json, fused_search
from esstack.ranking.contracts import Retriever
from esstack.ranking.fusion import linear_fusion, reciprocal_rank_fusion
from esstack.ranking.retrievers import DenseRetriever, IndexRetriever, search_together

COMPARED_HITS = 10


class HybridRetriever(Retriever):
    name = "hybrid"
    applies_filters = True

    def __init__(self, lexical: IndexRetriever, dense: DenseRetriever, *, lists_needed: bool) -> None:
        """A native reply lacks the two lists' own scores, so `lists_needed` by a later stage rules it out."""
        self.members = self.lexical, self.dense = lexical, dense
        self.index = dense.index
        self.settings = settings = dense.settings
        self.floor = similarity_floor(settings, dense.vectors.model)
        self.lists_needed = lists_needed or (self.floor is not None and self.floor.each > -1)
        self.window = settings.window or settings.depth
        share = dense_share(settings, dense.vectors.model)
        total = 2 if settings.fusion == "rrf" else 1  # Plain RRF weighs each list by 1.
        self.weights = (1 - share) * total, share * total

    @cached_property
    def key(self) -> Hashable:
        fusion = self.settings.fusion, self.weights, self.window, self.floor, self.settings.native_fusion
        return self.lexical.key, self.dense.key, fusion, self.lists_needed

    @cached_property
    def native(self) -> bool:
        """Whether the server can do this fusion."""
        method = self.settings.fusion
        if not self.settings.native_fusion or not all(member.fuses_natively for member in self.members):
            return False
        # Weighted RRF came only with Elasticsearch 9.2, and a native retriever's BM25 is by shard.
        if (method == "rrf" and set(self.weights) != {1}) or self.index.shards > 1:
            return False
        reason = why_no_native_fusion(self.index.client, self.index.target, method)
        self._announce(reason)
        return reason is None

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        if not self.lists_needed and not any(request.find(Subquery) for request in requests) and self.native:
            try:
                return [Ranking((Step.by_score(self.name, scores),)) for scores in self._natively(requests)]
            except RefusedError as refusal:
                if not (reason := missing_fusion(refusal)):
                    raise
                self.native = False  # A trial licence has just run out.
                self._announce(reason)
        lists = search_together(self.members, requests, self.window)
        return [
            Ranking((*steps, self.fuse(request, steps)))
            for request, steps in zip(requests, lists, strict=True)
        ]

    def scoring_query(self, request: Request) -> Json:
        return self.lexical.scoring_query(request)

    def audit(self, requests: Sequence[Request]) -> dict[str, str]:
        """`export` hands out the native request, so what was measured must hold for it too."""
        method = self.settings.fusion
        if not self.native:
            return {"fusion": f"{method}, in Python"}
        differing = sum(not self._agrees_with_native(r) for (r,) in self.index.batches(requests, 1))
        if not differing:
            return {"fusion": f"{method}, native"}
        how_often = f"on {differing} of {len(requests)} queries"
        log.warning("The server's %s fusion differs from esstack's %s.", method, how_often)
        return {"fusion": f"{method}, native, but unlike esstack's own {how_often}"}

    def _agrees_with_native(self, request: Request) -> bool:
        """Whether the server's fusion and esstack's give the same top scores."""
        # A native retriever takes no sort, so these lists too break their ties as the server likes.
        bodies = [member.bodies([request], self.window)[0] for member in self.members]
        unsorted = [(request, {k: v for k, v in body.items() if k != "sort"}, self.window) for body in bodies]
        lists = [Step("", tuple(scores), scores) for scores in self.index.search(unsorted)]
        (native,) = self._natively([request])
        theirs, ours = (
            sorted(scores.values(), reverse=True)[: min(COMPARED_HITS, self.settings.depth)]
            for scores in (native, self._fused(lists))
        )
        return len(theirs) == len(ours) and all(map(partial(isclose, abs_tol=1e-5), theirs, ours))

    def native_body(self, bodies: Sequence[Json]) -> Json:
        settings = self.settings
        return fused_search(
            settings.fusion, bodies, weights=self.weights, window=self.window, rrf_k=settings.rrf_k
        )

    def fuse(self, request: Request, lists: Sequence[Step]) -> Step:
        fused = Step.by_score(self.name, self._fused(lists), self.settings.depth)
        # Whoever narrows a search wants the best of what is left, however far off.
        narrowed = request.filters or request.scope or request.candidates is not None
        if not narrowed and (unmatched := self._too_far(request, lists)):
            return Step.by_score(
                self.name, {id: score for id, score in fused.scores.items() if id not in unmatched}
            )
        return fused

    def _too_far(self, request: Request, steps: Sequence[Step]) -> set[str]:
        """What only kNN found, and is not similar enough: it returns neighbours for any query."""
        lexical, dense = (next((s for s in steps if s.name == member.name), None) for member in self.members)
        if self.floor is None or lexical is None or dense is None or request.find_all(Subquery):
            return set()
        sure = {*lexical.scores, *request.find_all(ExactMatch)}
        cosines = {
            id: self.dense.vectors.cosine(score) for id, score in dense.scores.items() if id not in sure
        }
        if not lexical.ids and max(cosines.values(), default=0) < self.floor.without_words:
            return set(cosines)
        return {id for id, cosine in cosines.items() if cosine < self.floor.each}

    def _fused(self, lists: Sequence[Step]) -> dict[str, float]:
        if self.settings.fusion == "rrf":
            return reciprocal_rank_fusion(lists, self.weights, self.settings.rrf_k)
        return linear_fusion(lists, self.weights)

    def _natively(self, requests: Sequence[Request]) -> list[dict[str, float]]:
        bodies = zip(*(member.bodies(requests, self.window) for member in self.members), strict=True)
        depth = self.settings.depth
        return self.index.search(
            [(r, self.native_body(own), depth) for r, own in zip(requests, bodies, strict=True)]
        )

    def _announce(self, reason: str | None) -> None:
        if reason:
            self.index.tell(
                f"Fusing in Python, by the same formula as native {self.settings.fusion}, which this server lacks "
                f"({reason})."
            )
