"""Features that the server gives without any text: BM25 by field, and the catalogue's numbers."""

from collections.abc import Sequence
from dataclasses import replace

from esstack.core import Request
from esstack.index.reading import multi_search
from esstack.index.requests import Json, filtered
from esstack.index.search_index import SearchIndex
from esstack.ranking.learned.columns import Columns, column, of_the_best

MOST_NUMBERS = 50


def index_features(index: SearchIndex, request: Request, ids: Sequence[str]) -> Columns:
    within = [index.by_id(ids), *index.restrictions(replace(request, candidates=None))]
    options: Json = index.ids_only() | index.one_of_each(ids) | {"track_total_hits": False}
    bodies: dict[str, Json] = {
        f"bm25 {field}": options | {"query": filtered(query, within)}
        for field, query in index.field_queries(request).items()
    }
    numbers = {
        name: field.path
        for name, field in sorted(index.fields.items())
        if field.kind in ("number", "boolean") and field.has_doc_values and field.path != index.id_field
    }
    numbers = dict(list(numbers.items())[:MOST_NUMBERS])
    if numbers:
        wanted = [*options.get("docvalue_fields", []), *numbers.values()]
        bodies[""] = options | {"query": {"bool": {"filter": within}}, "docvalue_fields": wanted}
    subject, header = f"the features of '{request.text[:200]}'", index.header(request)
    searches = [(subject, header, body) for body in bodies.values()]
    replies = dict(zip(bodies, multi_search(index.client, searches), strict=True))
    values = {index.id_of(hit): hit.get("fields", {}) for hit in replies.pop("", ())}
    columns = {
        f"number {name}": column({id: own[path][0] for id, own in values.items() if path in own}, ids)
        for name, path in numbers.items()
    }
    return columns | {
        name: of_the_best(column({index.id_of(hit): hit["_score"] for hit in hits}, ids, 0))
        for name, hits in replies.items()
    }
