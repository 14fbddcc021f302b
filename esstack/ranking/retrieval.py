"""BM25 and kNN retrieval."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from esstack.elastic.index import SearchIndex
from esstack.elastic.requests import Json, knn_retriever, lexical_query, restrictions, standard_retriever
from esstack.models.encoder import Encoder
from esstack.records import Ranking, Request, Step
from esstack.settings import Settings


class IndexRetriever(ABC):
    """A retriever that is one search body, so that several can share a round trip or be fused natively."""

    name: str

    def __init__(self, index: SearchIndex, settings: Settings) -> None:
        self.index, self.settings = index, settings

    @abstractmethod
    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]: ...

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        size = self.settings.depth
        searches = [(*pair, size) for pair in zip(requests, self.bodies(requests, size), strict=True)]
        return [Ranking((Step.by_score(self.name, scores),)) for scores in self.index.search(searches)]


class Bm25Retriever(IndexRetriever):
    name = "bm25"

    def __init__(self, index: SearchIndex, settings: Settings, weights: Mapping[str, float]) -> None:
        super().__init__(index, settings)
        self.weights = weights

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        recipe = self.index.recipe
        return [
            standard_retriever(
                lexical_query(request, recipe, self.weights),
                restrictions(request, recipe),
                match_needed=request.candidates is None,
            )
            for request in requests
        ]


class DenseRetriever(IndexRetriever):
    name = "dense"

    def __init__(self, index: SearchIndex, settings: Settings, load: Callable[[str], Encoder]) -> None:
        super().__init__(index, settings)
        self._load = load

    @cached_property
    def encoder(self) -> Encoder:
        """The index's own model. The `encoder` setting may say where that model now lies."""
        recorded = self.index.recipe.embedding
        encoder = self._load(self.settings.encoder or recorded.model)
        recorded.check(encoder.info.name, encoder.info.weights_hash, encoder.encode)
        return encoder

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        recipe = self.index.recipe
        vectors = self.encoder.encode([r.text for r in requests], prompt=recipe.embedding.query_prompt)
        return [
            knn_retriever(
                "vector",
                vector.round(5),
                restrictions(request, recipe),
                k=size,
                num_candidates=self.settings.num_candidates or 2 * size,
                oversample=self.settings.oversample,
            )
            for request, vector in zip(requests, vectors, strict=True)
        ]
