"""Builds search requests. Pure functions; a user's text only ever becomes the value of a `match`."""

from collections.abc import Sequence
from typing import Any

from esstack.settings import MAX_DEPTH

Json = dict[str, Any]

MAX_CLAUSES = 1024  # What the smallest server accepts: words times fields.


def multi_match(text: str, fields: Sequence[str]) -> Json:
    words = text.split()[: MAX_CLAUSES // len(fields) * 9 // 10]
    return {"multi_match": {"query": " ".join(words), "fields": list(fields), "type": "most_fields"}}


def filtered(query: Json, filters: Sequence[Json], *, match_needed: bool = True) -> Json:
    return (
        {"bool": {"must" if match_needed else "should": query, "filter": list(filters)}} if filters else query
    )


def knn_search(
    field: str, vector: Any, filters: Sequence[Json], *, k: int, num_candidates: int, oversample: float | None
) -> Json:
    """The filters apply before the search, so a narrow one still yields `k` hits."""
    candidates = min(max(k, num_candidates), MAX_DEPTH)
    knn = {"field": field, "query_vector": vector, "k": k, "num_candidates": candidates}
    if filters:
        knn["filter"] = list(filters)
    if oversample:
        knn["rescore_vector"] = {"oversample": oversample}
    return {"knn": knn}


def fused_search(
    method: str, bodies: Sequence[Json], *, weights: Sequence[float], window: int, rrf_k: int
) -> Json:
    """Each body holds just a `query` or a `knn`. The server's default window of 10 ignores the size asked for."""
    retrievers = [{"standard": {"query": body["query"]}} if "query" in body else body for body in bodies]
    if method == "rrf":
        return {
            "retriever": {
                "rrf": {"retrievers": retrievers, "rank_window_size": window, "rank_constant": rrf_k}
            }
        }
    children = [
        {"retriever": retriever, "weight": weight, "normalizer": "minmax"}
        for retriever, weight in zip(retrievers, weights, strict=True)
    ]
    return {"retriever": {"linear": {"retrievers": children, "rank_window_size": window}}}
