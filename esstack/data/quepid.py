"""Quepid's exports of ratings, a whole case, RRE and a book. Its other CSV exports are ordinary tables."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from esstack.data.tables.streams import format_suffix, open_bytes, reading, text_encoding
from esstack.data.tables.table import Cells, Dialect, Rows, Table, table_from_objects
from esstack.errors import DataError
from esstack.progress import log

BOOK_COLUMNS = ["query", "docid"]
NO_RATERS = {"rank", "position", "clicks", "impressions", "title"}


def read_quepid(path: Path, dialect: Dialect) -> Table | None:
    """As a table of query, id and grade; None if the file is no such export."""
    if format_suffix(path) != ".json":
        return None
    with reading(path), io.TextIOWrapper(open_bytes(path), text_encoding(path, dialect)) as stream:
        text = stream.read().removeprefix("\ufeff")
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


def is_book(table: Table) -> bool:
    """A book's CSV has a column for each rater."""
    names = list(table.headers)
    return names[:2] == BOOK_COLUMNS and len(names) > 2 and NO_RATERS.isdisjoint(names)


def with_a_row_a_rater(book: Table) -> Table:
    raters = list(book.headers)[2:]
    log.info("Raters in %s: %s.", book.path.name, ", ".join(book.headers[name] for name in raters))

    def rows() -> Rows:
        for number, cells in book.rows():
            pair = [(name, cells.get(name)) for name in BOOK_COLUMNS]
            yield from ((number, Cells([*pair, ("grade", cells[name])])) for name in raters if name in cells)

    return replace(book, headers={name: name for name in [*BOOK_COLUMNS, "grade"]}, rows=rows)


def _query(entry: dict[str, Any]) -> Any:
    return entry.get("query") or entry.get("query_text") or entry["placeholders"]["$query"]


def _ratings(entry: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for key, value in (entry.get("relevant_documents") or {}).items():
        # RRE has two forms: a gain by id, and ids by gain.
        yield from [(key, value["gain"])] if isinstance(value, dict) else ((id, key) for id in value)
    ratings = entry.get("ratings") or {}
    if isinstance(ratings, dict):
        yield from ratings.items()
    else:
        yield from ((rating["doc_id"], rating["rating"]) for rating in ratings)
    yield from ((entry["doc_id"], judgement.get("rating")) for judgement in entry.get("judgements") or ())
