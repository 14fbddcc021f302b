"""Builds search requests. Pure functions; a user's text only ever becomes the value of a `match`."""

from collections.abc import Mapping, Sequence
from typing import Any

from esstack.elastic.record import Recipe
from esstack.languages import language_of
from esstack.records import TEXT_FIELDS, Request
from esstack.settings import MAX_DEPTH

Json = dict[str, Any]


def restrictions(request: Request, recipe: Recipe) -> list[Json]:
    """The filters that every retriever applies before it ranks."""
    filters: list[Json] = []
    if len(recipe.locales) > 1:
        filters.append({"term": {"locale": recipe.locale_for(request.locale)}})
    if request.candidates is not None:
        filters.append({"terms": {"id": request.candidates}})
    return filters


def lexical_query(request: Request, recipe: Recipe, weights: Mapping[str, float]) -> Json:
    locale = recipe.locale_for(request.locale)
    fields = [f"terms.{language_of(locale)}.{name}^{weight}" for name, weight in weights.items() if weight]
    match = {"query": recipe.terms(request.text, locale), "fields": fields, "type": "most_fields"}
    if not match["query"]:  # Nothing but stop words, as in "The The": search the text as it was written.
        match |= {"query": request.text, "fields": list(TEXT_FIELDS)}
    return {"multi_match": match}


def standard_retriever(query: Json, filters: Sequence[Json], *, match_needed: bool = True) -> Json:
    if filters:
        query = {"bool": {"must" if match_needed else "should": query, "filter": list(filters)}}
    return {"standard": {"query": query}}


def knn_retriever(
    field: str, vector: Any, filters: Sequence[Json], *, k: int, num_candidates: int, oversample: float | None
) -> Json:
    knn = {
        "field": field,
        "query_vector": vector,
        "k": k,
        "num_candidates": min(max(k, num_candidates), MAX_DEPTH),
    }
    if filters:
        knn["filter"] = list(filters)
    if oversample:
        knn["rescore_vector"] = {"oversample": oversample}
    return {"knn": knn}


def fused_retriever(
    method: str, retrievers: Sequence[Json], *, weights: Sequence[float], window: int, rrf_k: int
) -> Json:
    """The window must be given: the server's default of 10 ignores the size asked for."""
    if method == "rrf":
        return {"rrf": {"retrievers": list(retrievers), "rank_window_size": window, "rank_constant": rrf_k}}
    children = [
        {"retriever": retriever, "weight": weight, "normalizer": "minmax"}
        for retriever, weight in zip(retrievers, weights, strict=True)
    ]
    return {"linear": {"retrievers": children, "rank_window_size": window}}


def ids_search(retriever: Json, size: int) -> Json:
    """Ids come from doc values: loading stored fields would take longer than the search."""
    return {
        "retriever": retriever,
        "size": size,
        "stored_fields": "_none_",
        "docvalue_fields": ["id"],
        "track_total_hits": False,
    }
