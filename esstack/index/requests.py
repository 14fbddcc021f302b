"""Builds search requests. Pure functions; a user's text only ever becomes the value of a `match`."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import orjson

from esstack.core.settings.sections import MAX_DEPTH
from esstack.index.words.analysis import LETTER, STARTS_UNSPACED

Json = dict[str, Any]

EVERYTHING: Json = {"match_all": {}}
NOTHING: Json = {"match_none": {}}
MAX_CLAUSES = 1024  # What the smallest server accepts: terms times fields.
LONGEST_WORD = 60
TERM = re.compile(rf"{LETTER}+|[^\s!-~]")  # In Japanese or Chinese, each character begins one.


def multi_match(text: str, fields: Sequence[str]) -> Json:
    return {
        "multi_match": {"query": within_limit(text, fields), "fields": list(fields), "type": "most_fields"}
    }


def all_of(clauses: Sequence[Json]) -> Json:
    return {"bool": {"filter": list(clauses)}}


def none_of(clauses: Sequence[Json]) -> Json:
    return {"bool": {"must_not": list(clauses)}}


def any_of(clauses: Sequence[Json]) -> Json:
    return {"bool": {"should": list(clauses), "minimum_should_match": 1}} if clauses else NOTHING


def word_match(word: str, fields: Sequence[str]) -> Json:
    """Unspaced text is searched in pairs of characters, and those that span two words may be missing."""
    share = "75%" if STARTS_UNSPACED.match(word) else "100%"
    options = {"minimum_should_match": share, "zero_terms_query": "all" if word.isalnum() else "none"}
    return {
        "multi_match": {"query": within_limit(word[:LONGEST_WORD], fields), "fields": list(fields), **options}
    }


def phrase_match(text: str, fields: Sequence[str]) -> Json:
    """Lenient, or a field that is indexed without positions would fail the search."""
    return {"multi_match": {"query": text, "fields": list(fields), "type": "phrase", "lenient": True}}


def within_limit(text: str, fields: Sequence[str]) -> str:
    first_too_many = next(islice(TERM.finditer(text), MAX_CLAUSES // len(fields) * 9 // 10, None), None)
    return " ".join(text[: first_too_many.start() if first_too_many else None].split())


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


def json_lines(*parts: Json) -> bytes:
    """The body of a bulk request, or of several searches."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return b"".join(orjson.dumps(part, option=options) for part in parts)
