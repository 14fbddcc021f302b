"""The retrieval stages as one Elasticsearch request, for an application that calls the cluster itself."""

import json
from dataclasses import dataclass, replace
from typing import Any

from esstack.core.errors import UsageError
from esstack.core.languages import language_of
from esstack.core.records import TEXT_FIELDS, Judgments, Request
from esstack.core.settings import Settings
from esstack.evaluation.evaluate import EvalSet, Protocol
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.running import Pace
from esstack.index.managed_index import ManagedIndex
from esstack.index.requests import Json, knn_search
from esstack.index.template import QueryTemplate
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.retrievers import Bm25Retriever, DenseRetriever, IndexRetriever

QUERY, VECTOR = "{{query}}", "{{query_vector}}"
# Without native fusion the server adds the scores up. BM25's differ by tens, and kNN's by tenths.
KNN_BOOST = 80


@dataclass(frozen=True, repr=False)
class Export:
    index: str
    request: Json
    notes: list[str]
    scores: dict[str, float]
    """nDCG@10 of this very request and of the whole pipeline, if there are judgments."""

    def to_json(self) -> dict[str, Any]:
        return {"index": self.index, "request": self.request, "notes": self.notes, "ndcg@10": self.scores}

    def __repr__(self) -> str:
        comments = "".join(f"# {note}\n" for note in self.notes)
        return f"{comments}GET {self.index}/_search\n{json.dumps(self.request, indent=2, ensure_ascii=False)}"


def export(
    pipeline: Pipeline,
    settings: Settings,
    judgments: Judgments | None,
    query: str | None,
    per_second: float | None,
) -> Export:
    index, last = pipeline.index, pipeline.retrievers[-1]
    lexical = last.members[0] if isinstance(last, HybridRetriever) else last
    dense = last.members[1] if isinstance(last, HybridRetriever) else None
    assert isinstance(lexical, IndexRetriever)
    notes: list[str] = []
    body = _lexical_body(lexical, notes)
    if isinstance(last, HybridRetriever) and isinstance(dense, DenseRetriever):
        body = _with_vectors(body, last, dense, notes)
    if left_out := [getattr(part, "name", "") for part in (*pipeline.rewriters, *pipeline.rerankers)]:
        notes.append(f"Left out, since they run in esstack: {', '.join(left_out)}.")
    if settings.llm:
        notes.append("The LLM stage is left out too, also from the score of the whole pipeline.")
    if len(index.locales) > 1:
        notes.append(f"This searches {index.locales[0]}; add a filter on `locale`.")
    template = QueryTemplate("the exported request", body, {})

    def rendered(request: Request) -> Json:
        vector = (
            {"query_vector": dense.query_vectors([request.text])[0].round(5).tolist()}
            if isinstance(dense, DenseRetriever)
            else {}
        )
        return template.render(
            replace(request, parameters={**request.parameters, **vector}), index.restrictions(request)
        )

    scores: dict[str, float] = {}
    if judgments:
        eval_set, pace = EvalSet(pipeline, judgments, Protocol()), Pace(per_second)
        runs: dict[str, dict[str, list[str]]] = {"request": {}, "pipeline": {}}
        for id, request in eval_set.requests.items():
            pace.wait()
            runs["request"][id] = list(index.search([(request, rendered(request), 10)])[0])
            runs["pipeline"][id] = list(pipeline.run([request])[0].ids)
        scores = {name: float(eval_set.scorer.values(MAIN_METRIC, run).mean()) for name, run in runs.items()}
        notes.append(
            f"On {len(trial.requests):,} judged queries this request scores {scores['request']:.3f} nDCG@10, "
            f"and the whole pipeline {scores['pipeline']:.3f}."
        )
    else:
        notes.append("There are no judgments, so this request was not scored. Name some with --judgments.")
    hide_vectors = (
        {"_source": {"excludes": [index.vectors.field, "terms"]}}
        if isinstance(index, ManagedIndex) and index.vectors
        else {}
    )
    return Export(
        index.name,
        {"size": 10, **hide_vectors, **(rendered(Request(query)) if query else body)},
        notes,
        scores,
    )


def _lexical_body(lexical: IndexRetriever, notes: list[str]) -> Json:
    index = lexical.index
    if not (isinstance(lexical, Bm25Retriever) and isinstance(index, ManagedIndex)):
        # A plain word stands in for the placeholder, which a `query_string` would escape.
        body: Json = json.loads(
            json.dumps(lexical.bodies([Request("esstackquery")], 10)[0]).replace("esstackquery", QUERY)
        )
        if index.vectors and body.keys() & {"knn", "retriever"}:
            raise UsageError(
                "This template has a kNN search or retriever of its own, so it cannot be joined with another."
            )
        return {key: part for key, part in body.items() if key != "size"}
    weights = {name: weight for name, weight in lexical.weights.items() if weight}
    if index.recipe.analysis == "server":
        fields = [
            f"terms.{language_of(index.locales[0])}.{name}^{weight}" for name, weight in weights.items()
        ]
        return {"query": {"multi_match": {"query": QUERY, "fields": fields, "type": "most_fields"}}}
    notes.append(
        "Left out: stemming. esstack did that itself for this index, so this searches the original text."
    )
    clauses = [
        {"combined_fields": {"query": QUERY, "fields": list(TEXT_FIELDS), "boost": weight}}
        if name == "all"
        else {"match": {name: {"query": QUERY, "boost": weight}}}
        for name, weight in weights.items()
    ]
    return {"query": {"bool": {"should": clauses}}}


def _with_vectors(body: Json, hybrid: HybridRetriever, dense: DenseRetriever, notes: list[str]) -> Json:
    settings, vectors = hybrid.settings, dense.vectors
    candidates = settings.num_candidates or 2 * hybrid.window
    knn = knn_search(
        vectors.field, VECTOR, [], k=hybrid.window, num_candidates=candidates, oversample=settings.oversample
    )
    prefix = f', after the prefix "{vectors.query_prompt}"' if vectors.query_prompt else ""
    notes.append(
        f"query_vector is the query's embedding by {vectors.model}{prefix}. Left out: the similarity floor."
    )
    if hybrid.native:
        return hybrid.native_body([body, knn])
    notes.append(
        f"Left out: {settings.fusion} fusion, which this cluster cannot run here. The two scores are added instead."
    )
    boost = round(KNN_BOOST * hybrid.weights[1] / max(hybrid.weights[0], 0.01), 2)
    return body | {"knn": knn["knn"] | {"boost": boost}}
