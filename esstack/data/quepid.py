"""Quepid's exports of ratings, a whole case, RRE and a book. Its other CSV exports are ordinary tables."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from esstack.core.errors import DataError
from esstack.core.field_names import Roles
from esstack.core.progress import log
from esstack.data.tables.streams import format_suffix, open_text, text_encoding
from esstack.data.tables.table import Cells, CutOffError, Dialect, Rows, Table, table_from_objects

PAIR_COLUMNS = ["query", "docid"]
NO_RATERS = {"rank", "position", "clicks", "impressions", "title"}


def read_quepid(path: Path, dialect: Dialect) -> Table | None:
    """As a table of query, id and grade; None if the file is no such export."""
    if format_suffix(path) != ".json":
        return None
    with open_text(path, text_encoding(path, dialect)) as stream:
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
    return table_from_objects(path.name, lambda: iter(rows), "query")


def is_quepid_csv(table: Table, roles: Roles) -> bool:
    """After the pair comes its `rating` or, in a book, a column for each rater."""
    names = list(table.headers)
    known = NO_RATERS.union(*roles.values())
    return names[:2] == PAIR_COLUMNS and (
        names[2:] == ["rating"] or (len(names) > 2 and known.isdisjoint(names[2:]))
    )


def as_ratings(table: Table) -> Table:
    """With one rating a row."""
    raters = list(table.headers)[2:]
    if raters != ["rating"]:
        log.info("Raters in %s: %s.", table.name, ", ".join(table.headers[name] for name in raters))

    def rows() -> Rows:
        with suppress(CutOffError):  # Quepid ends with no line break, and an unrated query is one cell.
            for number, cells in table.rows():
                pair = [(name, cells.get(name)) for name in PAIR_COLUMNS]
                yield from (
                    (number, Cells([*pair, ("rating", cells[name])])) for name in raters if name in cells
                )

    return replace(table, headers={name: name for name in [*PAIR_COLUMNS, "rating"]}, rows=rows)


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
