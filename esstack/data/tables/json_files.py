"""JSON Lines, a JSON list of objects, or an object that holds such a list."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson
import orjson

from esstack.core.errors import DataError
from esstack.core.field_names import column_name
from esstack.core.progress import log
from esstack.data.tables.streams import open_text, text_encoding, text_lines
from esstack.data.tables.table import MAX_NESTING, Dialect, Table, table_from_objects

LIST_NAMES = {
    "products",
    "articles",
    "items",
    "data",
    "results",
    "rows",
    "records",
    "documents",
    "docs",
    "hits",
    "judgments",
}


def read_json_lines(path: Path, dialect: Dialect) -> Table:
    encoding = text_encoding(path, dialect)

    def objects() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(text_lines(path, encoding), 1):
            if line.strip():
                try:
                    yield number, orjson.loads(line)
                except orjson.JSONDecodeError as error:
                    cut = "" if line.endswith(("\n", "\r")) else " The file ends there, as if it was cut off."
                    raise DataError(f"{path.name}, line {number} is not JSON: {error.msg}.{cut}") from None

    return table_from_objects(path.name, objects, "line", dialect.nested)


def read_json(path: Path, dialect: Dialect) -> Table:
    encoding = text_encoding(path, dialect)
    prefix = _list_prefix(path, encoding, dialect)

    def objects() -> Iterator[tuple[int, Any]]:
        with _utf8(path, encoding) as stream:
            yield from enumerate(ijson.items(stream, prefix, multiple_values=True), 1)

    return table_from_objects(path.name, objects, "item", dialect.nested)


def _list_prefix(path: Path, encoding: str, dialect: Dialect) -> str:
    """Where the rows are: in the shallowest list of objects, unless the top-level object is a row itself."""
    lists, keys, previous = {}, set(), ""
    with _utf8(path, encoding) as stream:
        for prefix, event, _ in ijson.parse(stream, multiple_values=True):
            if prefix.count(".") > 2 * MAX_NESTING:
                raise DataError(f"{path.name} is nested more than {MAX_NESTING} levels deep.")
            if not prefix and event in ("start_array", "end_map"):
                break
            if (previous, event) == ("start_array", "start_map") and "item" not in prefix.split(".")[:-1]:
                name = prefix.split(".")[-2].lower()
                lists[prefix] = prefix.count("."), name != "products", name not in LIST_NAMES
            if previous == "map_key" and event in ("string", "number") and "." not in prefix:
                keys.add(column_name(prefix))
            previous = event
    if not previous:
        return "item"
    if not lists or (len(keys & set(dialect.known)) > 1 and "products.item" not in lists):
        return ""
    best = [prefix.removesuffix(".item") for prefix, rank in lists.items() if rank == min(lists.values())]
    if len(best) > 1:
        raise DataError(
            f"{path.name} holds several lists ({', '.join(best)}). Save the one to read by itself."
        )
    log.info("Reading the list '%s' of %s.", best[0], path.name)
    return f"{best[0]}.item"


@contextmanager
def _utf8(path: Path, encoding: str) -> Iterator[Any]:
    try:
        with open_text(path, encoding) as text:
            yield SimpleNamespace(read=lambda size: text.read(size).removeprefix("\ufeff").encode())
    except ijson.JSONError as error:
        raise DataError(f"{path.name} is not valid JSON: {' '.join(str(error).split())[:200]}") from None
