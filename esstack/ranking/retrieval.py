"""Retrieval by BM25, by kNN, and by the user's own query."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

from esstack.elastic.index import SearchIndex, Vectors
from esstack.elastic.requests import Json, filtered, knn_search
from esstack.elastic.template import Template
from esstack.models.encoder import Encoder
from esstack.models.info import Floats
from esstack.models.shelf import ModelShelf
from esstack.records import Ranking, Request, Step
from esstack.settings import Settings

CHECK_TOKENS = 256


class IndexRetriever(ABC):
    """A retriever that is one search body, so that several can share a round trip or be fused natively."""

    name: str
    fuses_natively = True

    def __init__(self, index: SearchIndex, settings: Settings) -> None:
        self.index, self.settings = index, settings

    @abstractmethod
    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]: ...

    def step(self, scores: Mapping[str, float]) -> Step:
        return Step.by_score(self.name, scores)

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        size = self.settings.depth
        searches = [(*pair, size) for pair in zip(requests, self.bodies(requests, size), strict=True)]
        return [Ranking((self.step(scores),)) for scores in self.index.search(searches)]


class Bm25Retriever(IndexRetriever):
    name = "bm25"

    def __init__(self, index: SearchIndex, settings: Settings, weights: Mapping[str, float]) -> None:
        super().__init__(index, settings)
        self.weights = weights

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        return [{"query": self._query(request)} | self.index.tie_break() for request in requests]

    def _query(self, request: Request) -> Json:
        query = self.index.lexical_query(request, self.weights)
        return filtered(query, self.index.restrictions(request), match_needed=request.candidates is None)


class DenseRetriever(IndexRetriever):
    name = "dense"

    def __init__(self, index: SearchIndex, settings: Settings, vectors: Vectors, models: ModelShelf) -> None:
        super().__init__(index, settings)
        self.vectors, self._models = vectors, models

    @cached_property
    def encoder(self) -> Encoder:
        """The index's own model. The `encoder` setting may say where that model now lies."""
        encoder = self._models.encoder(self.settings.encoder or self.vectors.model)
        prompt = self.settings.document_prompt
        self.index.check_encoder(
            encoder.info.name,
            encoder.info.weights_hash,
            lambda texts: encoder.encode(texts, tokens=CHECK_TOKENS),
            encoder.default_prompts()[1] if prompt is None else prompt,
        )
        return encoder

    def query_vectors(self, texts: Sequence[str]) -> Floats:
        prompt = self.vectors.query_prompt
        return self.encoder.encode(
            texts, prompt=self.encoder.default_prompts()[0] if prompt is None else prompt
        )

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        vectors = self.query_vectors([request.text for request in requests])
        return [
            knn_search(
                self.vectors.field,
                vector.round(5),
                self.index.restrictions(request),
                k=size,
                num_candidates=self.settings.num_candidates or 2 * size,
                oversample=self.settings.oversample,
            )
            for request, vector in zip(requests, vectors, strict=True)
        ]


class TemplateRetriever(IndexRetriever):
    fuses_natively = False  # A native retriever takes no `rescore`, for one.

    def __init__(self, index: SearchIndex, settings: Settings, template: Template, name: str) -> None:
        super().__init__(index, settings)
        self.template, self.name = template, name

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        limit = {"size": min(size, self.template.most_hits or size)}
        return [
            self.template.render(request, self.index.restrictions(request)) | limit for request in requests
        ]

    def step(self, scores: Mapping[str, float]) -> Step:
        """In the server's order, ties and all: that is what the user's shoppers see."""
        values = list(scores.values())
        if any(values) and values == sorted(values, reverse=True):
            return Step(self.name, tuple(scores), scores)
        return Step.in_order(self.name, list(scores))
