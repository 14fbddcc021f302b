"""The retrieval stages as one Elasticsearch request, for an application that calls the cluster itself."""

import json
from collections.abc import Mapping
from dataclasses import replace

from esstack.core import Request
from esstack.core.errors import UsageError
from esstack.core.field_names import column_name
from esstack.index.managed_index import ManagedIndex
from esstack.index.record import IndexConfig
from esstack.index.requests import Json
from esstack.index.template import QueryTemplate
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.retrievers import DenseRetriever

QUERY, VECTOR = "{{query}}", "{{query_vector}}"
PLAIN_WORD = "esstackquery"  # Stands in for the placeholder, which a `query_string` would escape.
# Without native fusion the server adds the scores up. BM25's differ by tens, and kNN's by tenths.
KNN_BOOST = 80


class NativeRequest:
    def __init__(self, builder: PipelineBuilder) -> None:
        self.index, self._lexical, self._dense = builder.index, builder.lexical(), builder.dense()
        self.notes: list[str] = []
        """What it leaves out."""
        body = _with_placeholder(self._lexical.native_body(Request(PLAIN_WORD)))
        if not builder.settings.template and isinstance(self.index, ManagedIndex):
            self.notes += _left_out_of_bm25(self.index.recipe, builder.defaults.field_weights)
        if self._dense:
            body = self._with_vectors(body, self._dense)
        if len(self.index.locales) > 1:
            self.notes.append(
                f"This searches {self.index.locales[0]}; for another, change its filters on `locale`."
            )
        self._template = QueryTemplate("the exported request", body, {})

    @property
    def body(self) -> Json:
        """With placeholders, and with the filters that every search has, such as that on hidden products."""
        return _with_placeholder(self._rendered(Request(PLAIN_WORD), VECTOR))

    def filled_in(self, request: Request) -> Json:
        vector = self._dense.query_vectors([request.text])[0].round(5).tolist() if self._dense else None
        return self._rendered(request, vector)

    def _rendered(self, request: Request, vector: object) -> Json:
        request = replace(request, parameters={**request.parameters, "query_vector": vector})
        return self._template.render(request, self.index.restrictions(request))

    def _with_vectors(self, body: Json, dense: DenseRetriever) -> Json:
        if body.keys() & {"knn", "retriever"}:
            raise UsageError(
                "This template has a kNN search or retriever of its own, so it cannot be joined with another."
            )
        hybrid, vectors = HybridRetriever(self._lexical, dense, lists_needed=False), dense.vectors
        knn = dense.body(VECTOR, [], hybrid.window)
        prefix = f', after the prefix "{vectors.query_prompt}"' if vectors.query_prompt else ""
        self.notes.append(
            f"query_vector is the query's embedding by {vectors.model}{prefix}. Left out: the similarity floor."
        )
        if hybrid.native:
            return hybrid.native_body([body, knn])
        self.notes.append(
            f"Left out: {hybrid.settings.fusion} fusion, which this cluster cannot run here. "
            "The two scores are added instead."
        )
        boost = round(KNN_BOOST * hybrid.weights[1] / max(hybrid.weights[0], 0.01), 2)
        return body | {"knn": knn["knn"] | {"boost": boost}}


def _with_placeholder(body: Json) -> Json:
    template: Json = json.loads(json.dumps(body).replace(PLAIN_WORD, QUERY))
    return template


def _left_out_of_bm25(recipe: IndexConfig, weights: Mapping[str, float]) -> list[str]:
    """An application sends the text as it was typed, which terms that were made in Python do not match."""
    if recipe.analysis == "server":
        return []
    notes = []
    if recipe.analysis == "python":
        forms = "stemming, joined words, measures and codes" if recipe.has_word_forms else "stemming"
        notes.append(
            f"Left out: {forms}. esstack does that itself for this index, so this searches the original text. "
            "For a request that stems, ingest with --set analysis=server on a server that has language analyzers."
        )
    else:
        notes.append("Left out: whitespace analysis. This searches the original text.")
    named = {*recipe.searched_attributes, *(column_name(name) for name, weight in weights.items() if weight)}
    if columns := sorted(named.intersection(recipe.text_attributes)):
        notes.append(f"Left out: the words of {', '.join(columns)}.")
    return notes
