"""Quepid's JSON exports: ratings, a whole case, RRE, and a book. Its CSV exports are ordinary tables."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import orjson

from esstack.data.tables.streams import format_suffix, open_bytes, reading, text_encoding
from esstack.data.tables.table import Dialect, Table, table_from_objects
from esstack.errors import DataError


def read_quepid(path: Path, dialect: Dialect) -> Table | None:
    """As a table of query, id and grade; None if the file is no such export."""
    if format_suffix(path) != ".json":
        return None
    with reading(path), open_bytes(path) as stream:
        text = stream.read().decode(text_encoding(path, dialect)).removeprefix("\ufeff")
    try:
        export = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    entries = export.get("queries") or export.get("query_doc_pairs") if isinstance(export, dict) else None
    if not entries or not any(key in str(entries) for key in ("ratings", "relevant_documents", "judgements")):
        return None
    try:
        rows = [
            (n, {"query": _query(e), "id": id, "grade": grade})
            for n, e in enumerate(entries, 1)
            for id, grade in _ratings(e)
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path.name} looks like a Quepid export, but is not in its shape ({error!r})."
        ) from None
    return table_from_objects(path, lambda: iter(rows), "query")


def _query(entry: dict[str, Any]) -> Any:
    return entry.get("query") or entry.get("query_text") or entry["placeholders"]["$query"]


def _ratings(entry: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for grade, ids in (entry.get("relevant_documents") or {}).items():
        yield from ((id, grade) for id in ids)
    ratings = entry.get("ratings") or {}
    if isinstance(ratings, dict):
        yield from ratings.items()
    else:
        yield from ((rating["doc_id"], rating["rating"]) for rating in ratings)
    if grades := [float(j["rating"]) for j in entry.get("judgements") or () if j.get("rating") is not None]:
        yield entry["doc_id"], fmean(grades)
