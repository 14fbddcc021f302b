"""The retrieval stages as one Elasticsearch request, for an application that calls the cluster itself."""

import json
from dataclasses import replace

from esstack.core import Request
from esstack.core.errors import UsageError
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
        lexical = self._lexical.native_body(Request(PLAIN_WORD))
        self.body: Json = json.loads(json.dumps(lexical).replace(PLAIN_WORD, QUERY))
        if not builder.settings.template and self.index.is_stemmed_in_python:
            self.notes.append(
                "Left out: stemming. esstack did that itself for this index, so this searches the original text."
            )
        if self._dense:
            self.body = self._with_vectors(self._dense)
        if len(self.index.locales) > 1:
            self.notes.append(f"This searches {self.index.locales[0]}; add a filter on `locale`.")

    def filled_in(self, request: Request) -> Json:
        vector = (
            {"query_vector": self._dense.query_vectors([request.text])[0].round(5).tolist()}
            if self._dense
            else {}
        )
        request = replace(request, parameters={**request.parameters, **vector})
        return QueryTemplate("the exported request", self.body, {}).render(
            request, self.index.restrictions(request)
        )

    def _with_vectors(self, dense: DenseRetriever) -> Json:
        if self.body.keys() & {"knn", "retriever"}:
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
            return hybrid.native_body([self.body, knn])
        self.notes.append(
            f"Left out: {hybrid.settings.fusion} fusion, which this cluster cannot run here. "
            "The two scores are added instead."
        )
        boost = round(KNN_BOOST * hybrid.weights[1] / max(hybrid.weights[0], 0.01), 2)
        return self.body | {"knn": knn["knn"] | {"boost": boost}}
