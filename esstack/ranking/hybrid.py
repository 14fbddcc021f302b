"""Runs several retrievers in one round trip and fuses them, on the server if it can."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain

from esstack.defaults import similarity_floor
from esstack.elastic.capabilities import missing_fusion, why_no_native_fusion
from esstack.elastic.failures import RefusedError
from esstack.elastic.index import SearchIndex
from esstack.elastic.requests import Json, fused_search
from esstack.ranking.fusion import linear_fusion, reciprocal_rank_fusion
from esstack.ranking.retrieval import IndexRetriever
from esstack.records import Ranking, Request, Step
from esstack.settings import Settings


class HybridRetriever:
    name = "hybrid"

    def __init__(
        self,
        index: SearchIndex,
        settings: Settings,
        members: Sequence[IndexRetriever],
        weights: Sequence[float],
    ) -> None:
        self.index, self.settings, self.members = index, settings, members
        self.floor = similarity_floor(settings, index.vectors.model if index.vectors else "")
        self.window = settings.window or settings.depth
        # Plain RRF weighs each list by 1.
        self.weights = [weight * (len(weights) if settings.fusion == "rrf" else 1) for weight in weights]

    @cached_property
    def native(self) -> bool:
        method = self.settings.fusion
        if not self.settings.native_fusion or not all(member.fuses_natively for member in self.members):
            return False
        # Weighted RRF came only with Elasticsearch 9.2, and a native retriever's BM25 is by shard.
        if (method == "rrf" and set(self.weights) != {1}) or self.index.shards > 1:
            return False
        reason = why_no_native_fusion(self.index.client, self.index.target, method)
        self._announce(reason)
        return reason is None

    @property
    def description(self) -> str:
        return f"{self.settings.fusion}, {'native' if self.native else 'in Python'}"

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        try:
            return self._retrieve(requests)
        except RefusedError as refusal:
            if not (self.native and (reason := missing_fusion(refusal))):
                raise
        self.native = False  # A trial licence has just run out.
        self._announce(reason)
        return self._retrieve(requests)

    def native_body(self, bodies: Sequence[Json]) -> Json:
        settings = self.settings
        return fused_search(
            settings.fusion, bodies, weights=self.weights, window=self.window, rrf_k=settings.rrf_k
        )

    def fuse(
        self, request: Request, lists: Sequence[Step], native: Mapping[str, float] | None = None
    ) -> Step:
        if native is not None:
            scores = native
        elif self.settings.fusion == "rrf":
            scores = reciprocal_rank_fusion(lists, self.weights, self.settings.rrf_k)
        else:
            scores = linear_fusion(lists, self.weights)
        fused = Step.by_score(self.name, scores, self.settings.depth)
        # Whoever narrows a search wants the best of what is left, however far off.
        narrowed = request.filters or request.scope or request.candidates is not None
        if not narrowed and (strangers := self.non_matches(request, lists)):
            return Step.by_score(
                self.name, {id: score for id, score in fused.scores.items() if id not in strangers}
            )
        return fused

    def non_matches(self, request: Request, steps: Sequence[Step]) -> set[str]:
        """What only kNN found, and is not similar enough: it returns neighbours for any query."""
        lexical, dense = (next((s for s in steps if s.name == member.name), None) for member in self.members)
        vectors = self.index.vectors
        if self.floor is None or vectors is None or lexical is None or dense is None or request.variants:
            return set()
        sure = {*lexical.scores, *request.first}
        cosines = {id: vectors.cosine(score) for id, score in dense.scores.items() if id not in sure}
        if not lexical.ids and max(cosines.values(), default=0) < self.floor.without_words:
            return set(cosines)
        return {id for id, cosine in cosines.items() if cosine < self.floor.each}

    def _retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        # A native reply lacks the members' own ranks and scores, which every hit shows and the blend needs.
        own = [member.searches(requests, self.window) for member in self.members]
        natively = self.native and not any(request.variants for request in requests)
        fused = [
            (parts[0][0], self.native_body([body for _, body, _ in parts]), self.settings.depth)
            for parts in (zip(*own, strict=True) if natively else ())
        ]
        replies = iter(self.index.search([*chain(*own), *fused]))
        lists = zip(*[member.steps(requests, replies, self.window) for member in self.members], strict=True)
        return [
            Ranking((*steps, self.fuse(request, steps, next(replies, None))))
            for request, steps in zip(requests, lists, strict=True)
        ]

    def _announce(self, reason: str | None) -> None:
        method = self.settings.fusion
        self.index.tell(
            f"Fusing in Python, by the same formula as native {method}, which this server lacks ({reason})."
            if reason
            else f"Fusing with the server's native {method} retriever."
        )
