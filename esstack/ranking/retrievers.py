"""Retrieval by BM25, by kNN, and by the user's own query."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import Expansion, OnlyFilters, Subquery, Synonym
from esstack.core.settings.sections import RetrievalSettings, TextSettings
from esstack.index.requests import EVERYTHING, NOTHING, Json, filtered, knn_search
from esstack.index.search_index import SearchIndex, Vectors
from esstack.index.template import QueryTemplate
from esstack.models.encoder import Encoder, unit_length
from esstack.models.info import Floats, ModelInfo
from esstack.models.model_cache import ModelCache
from esstack.ranking.contracts import Retriever
from esstack.ranking.fusion import reciprocal_rank_fusion
from esstack.ranking.stage_cache import outputs_of

CHECK_TOKENS = 256
EXPANSION_BOOST = 0.2  # Query2doc repeats the query five times.


class IndexRetriever(Retriever):
    """A retriever that is one search body, so that several can share a round trip or be fused natively."""

    applies_filters = fuses_natively = True

    def __init__(self, index: SearchIndex, settings: RetrievalSettings, *decides_the_body: object) -> None:
        self.index, self.settings = index, settings
        self.body_key = self.name, index.key, repr(decides_the_body)

    @cached_property
    def key(self) -> Hashable:
        return self.body_key, self.settings.depth, self.settings.rrf_k

    @abstractmethod
    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]: ...

    def scoring_query(self, request: Request) -> Json:
        (body,) = self.bodies([request.unfiltered], 1)
        query = body.get("query", NOTHING)
        if "min_score" in body:
            query = {"function_score": {"query": query, "min_score": body["min_score"]}}
        return filtered(query, [body["post_filter"]] if "post_filter" in body else [])

    def native_body(self, request: Request) -> Json:
        """For an application that sends the text as it was typed."""
        return {key: part for key, part in self.bodies([request], 1)[0].items() if key != "size"}

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        return [Ranking(steps) for steps in search_together([self], requests, self.settings.depth)]

    def subqueries(self, request: Request) -> Sequence[str]:
        """The further texts that need a search of their own."""
        return request.find_all(Subquery)

    def searches(self, request: Request) -> list[Request]:
        plain = request.without(Synonym, Expansion)
        return [request, *(replace(plain, text=str(text)) for text in self.subqueries(request))]

    def step(self, scores: Mapping[str, float]) -> Step:
        return Step.by_score(self.name, scores)

    def joined(self, lists: Sequence[Step], size: int) -> Step:
        if len(lists) == 1:
            return lists[0]
        return Step.by_score(
            self.name, reciprocal_rank_fusion(lists, [1] * len(lists), self.settings.rrf_k), size
        )


def search_together(
    retrievers: Sequence[IndexRetriever], requests: Sequence[Request], size: int
) -> list[tuple[Step, ...]]:
    """For each request, every retriever's list; all in one round trip."""
    known = {retriever: outputs_of((retriever.body_key, size)) for retriever in retrievers}
    searches = []
    for retriever, lists in known.items():
        new = [one for request in requests for one in retriever.searches(request) if one not in lists]
        searches += [
            (retriever, *pair) for pair in zip(new, retriever.bodies(new, size) if new else (), strict=True)
        ]
    replies = retrievers[0].index.search([(request, body, size) for _, request, body in searches])
    for (retriever, request, _), scores in zip(searches, replies, strict=True):
        known[retriever][request] = retriever.step(scores)
    return [
        tuple(r.joined([known[r][one] for one in r.searches(request)], size) for r in retrievers)
        for request in requests
    ]


class Bm25Retriever(IndexRetriever):
    name = "bm25"

    def __init__(self, index: SearchIndex, settings: RetrievalSettings, weights: Mapping[str, float]) -> None:
        super().__init__(index, settings, weights)
        self.weights = weights

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        return [{"query": self._query(request)} | self.index.tie_break() for request in requests]

    def native_body(self, request: Request) -> Json:
        return {"query": self.index.lexical_query(request, self.weights, analysed=False)}

    def _query(self, request: Request) -> Json:
        def matching(text: str) -> Json:
            return self.index.lexical_query(replace(request, text=str(text)), self.weights)

        query = EVERYTHING if request.find(OnlyFilters) else matching(request.text)
        if synonyms := request.find_all(Synonym):
            query = {"dis_max": {"queries": [query, *map(matching, synonyms)]}}
        if expansion := " ".join(request.find_all(Expansion)):
            query = {
                "bool": {"should": [query, {"bool": {"must": matching(expansion), "boost": EXPANSION_BOOST}}]}
            }
        return filtered(query, self.index.restrictions(request), match_needed=request.candidates is None)


class Browser(IndexRetriever):
    """For a page with no query: every product that passes the filters, in one order."""

    name = "browse"

    def __init__(self, index: SearchIndex, settings: RetrievalSettings, order: Json = EVERYTHING) -> None:
        super().__init__(index, settings, order)
        self._order = order

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        queries = (filtered(self._order, self.index.restrictions(request)) for request in requests)
        return [{"query": query, "sort": ["_score", self.index.last_sort_key]} for query in queries]

    def step(self, scores: Mapping[str, float]) -> Step:
        return Step.in_order(self.name, list(scores))


class DenseRetriever(IndexRetriever):
    name = "dense"
    model_name: str

    def __init__(
        self,
        index: SearchIndex,
        settings: RetrievalSettings,
        vectors: Vectors,
        text: TextSettings,
        models: ModelCache,
    ) -> None:
        # The `encoder` setting may say where the index's model now lies.
        self.model_name, self._document_prompt = text.encoder or vectors.model, text.document_prompt
        super().__init__(index, settings, self.model_name, settings.num_candidates, settings.oversample)
        self.vectors, self._models = vectors, models

    @cached_property
    def encoder(self) -> Encoder:
        encoder, prompt = self._models.encoder(self.model_name), self._document_prompt
        self.index.check_encoder(
            encoder.info.name,
            encoder.info.weights_hash,
            lambda texts: encoder.encode(texts, tokens=CHECK_TOKENS),
            encoder.default_prompts()[1] if prompt is None else prompt,
        )
        return encoder

    def model_info(self) -> ModelInfo:
        return self.encoder.info

    def scoring_query(self, request: Request) -> Json:
        return NOTHING

    def query_vectors(self, texts: Sequence[str]) -> Floats:
        prompt = self.vectors.query_prompt
        return self.encoder.encode(
            texts, prompt=self.encoder.default_prompts()[0] if prompt is None else prompt
        )

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        """Each searches for the mean of its text, its synonyms and its expansions."""
        texts = [[r.text, *map(str, (*r.find_all(Synonym), *r.find_all(Expansion)))] for r in requests]
        rows = iter(self.query_vectors([text for own in texts for text in own]))
        groups = [np.array(list(islice(rows, len(own)))) for own in texts]
        vectors = [group[0] if len(group) == 1 else unit_length(group.mean(axis=0)) for group in groups]
        return [
            self.body(vector.round(5), self.index.restrictions(request), size)
            for request, vector in zip(requests, vectors, strict=True)
        ]

    def body(self, vector: object, filters: Sequence[Json], size: int) -> Json:
        candidates, oversample = self.settings.num_candidates or 2 * size, self.settings.oversample
        return knn_search(
            self.vectors.field, vector, filters, k=size, num_candidates=candidates, oversample=oversample
        )


class TemplateRetriever(IndexRetriever):
    fuses_natively = False  # A native retriever takes no `rescore`, for one.

    def __init__(
        self, index: SearchIndex, settings: RetrievalSettings, template: QueryTemplate, name: str
    ) -> None:
        self.template, self.name = template, name
        super().__init__(index, settings, template)

    def bodies(self, requests: Sequence[Request], size: int) -> list[Json]:
        limit = {"size": min(size, self.template.most_hits or size)}
        return [
            self.template.render(request, self.index.restrictions(request)) | limit for request in requests
        ]

    def subqueries(self, request: Request) -> Sequence[str]:
        """A template has room for one text, so synonyms and expansions are searched for apart."""
        return [*request.find_all(Synonym), *request.find_all(Expansion), *request.find_all(Subquery)]

    def step(self, scores: Mapping[str, float]) -> Step:
        """In the server's order, ties and all: that is what the user's shoppers see."""
        values = list(scores.values())
        if any(values) and values == sorted(values, reverse=True):
            return Step(self.name, tuple(scores), scores)
        return Step.in_order(self.name, list(scores))
