"""Retrieval by BM25, by kNN, and by the user's own query."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from esstack.core.records import Ranking, Request, Step
from esstack.core.settings import Settings
from esstack.index.requests import Json, filtered, knn_search
from esstack.index.search_index import SearchIndex, Vectors
from esstack.index.template import QueryTemplate
from esstack.models.encoder import Encoder, unit_length
from esstack.models.info import Floats
from esstack.models.model_cache import ModelCache
from esstack.ranking.fusion import reciprocal_rank_fusion

CHECK_TOKENS = 256
EXPANSION_BOOST = 0.2  # Query2doc repeats the query five times.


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
        replies = iter(self.index.search(self.searches(requests, size)))
        return [Ranking((step,)) for step in self.steps(requests, replies, size)]

    def others(self, request: Request) -> Sequence[str]:
        """The texts that need a search of their own."""
        return request.variants

    def searches(self, requests: Sequence[Request], size: int) -> list[tuple[Request, Json, int]]:
        """One for each request, and one for each of its other texts."""
        each = [
            one
            for request in requests
            for one in (
                request,
                *(replace(request, text=v, wordings=(), expansion="") for v in self.others(request)),
            )
        ]
        return [(*pair, size) for pair in zip(each, self.bodies(each, size), strict=True)]

    def steps(
        self, requests: Sequence[Request], replies: Iterator[Mapping[str, float]], size: int
    ) -> list[Step]:
        """Takes the replies to `searches`."""
        steps = []
        for request in requests:
            own, *others = map(self.step, islice(replies, 1 + len(self.others(request))))
            if others:
                lists = [own, *others]
                fused = reciprocal_rank_fusion(lists, [1] * len(lists), self.settings.rrf_k)
                own = Step.by_score(self.name, fused, size)
            steps.append(own)
        return steps


class Bm25Retriever(IndexRetriever):
    name = "bm25"

    def __init__(self, index: SearchIndex, settings: Settings, weights: Mapping[str, float]) -> None:
        super().__init__(index, settings)
        self.weights = weights

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        return [{"query": self._query(request)} | self.index.tie_break() for request in requests]

    def _query(self, request: Request) -> Json:
        def matching(text: str) -> Json:
            return self.index.lexical_query(replace(request, text=text), self.weights)

        query = {"match_all": {}} if request.browses else matching(request.text)
        if request.wordings:
            query = {"dis_max": {"queries": [query, *map(matching, request.wordings)]}}
        if request.expansion:
            added = {"bool": {"must": matching(request.expansion), "boost": EXPANSION_BOOST}}
            query = {"bool": {"should": [query, added]}}
        return filtered(query, self.index.restrictions(request), match_needed=request.candidates is None)


class DenseRetriever(IndexRetriever):
    name = "dense"

    def __init__(self, index: SearchIndex, settings: Settings, vectors: Vectors, models: ModelCache) -> None:
        super().__init__(index, settings)
        self.vectors, self._models = vectors, models
        self.model_name = settings.encoder or vectors.model

    @cached_property
    def encoder(self) -> Encoder:
        """The index's own model. The `encoder` setting may say where that model now lies."""
        encoder = self._models.encoder(self.model_name)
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

    def request_vectors(self, requests: Sequence[Request]) -> list[Floats]:
        """The mean over a request's wordings and its expansion."""
        texts = [[r.text, *r.wordings, *filter(None, [r.expansion])] for r in requests]
        rows = iter(self.query_vectors([text for own in texts for text in own]))
        groups = [np.array(list(islice(rows, len(own)))) for own in texts]
        return [group[0] if len(group) == 1 else unit_length(group.mean(axis=0)) for group in groups]

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        vectors = self.request_vectors(requests)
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

    def __init__(self, index: SearchIndex, settings: Settings, template: QueryTemplate, name: str) -> None:
        super().__init__(index, settings)
        self.template, self.name = template, name

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        limit = {"size": min(size, self.template.most_hits or size)}
        return [
            self.template.render(request, self.index.restrictions(request)) | limit for request in requests
        ]

    def others(self, request: Request) -> Sequence[str]:
        """A template has room for one text, so synonyms and expansions are searched for apart."""
        return [*request.wordings, *filter(None, [request.expansion]), *request.variants]

    def step(self, scores: Mapping[str, float]) -> Step:
        """In the server's order, ties and all: that is what the user's shoppers see."""
        values = list(scores.values())
        if any(values) and values == sorted(values, reverse=True):
            return Step(self.name, tuple(scores), scores)
        return Step.in_order(self.name, list(scores))
