"""JSON Lines, a JSON list of objects, or an object that holds such a list."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson
import orjson

from esstack.data.tables.streams import open_bytes, reading, text_encoding, text_lines
from esstack.data.tables.table import MAX_NESTING, Dialect, Table, table_from_objects
from esstack.errors import DataError
from esstack.field_names import column_name

LIST_NAMES = {
    "products",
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
                    raise DataError(f"{path.name}, line {number} is not JSON: {error.msg}.") from None

    return table_from_objects(path, objects, "line")


def read_json(path: Path, dialect: Dialect) -> Table:
    encoding = text_encoding(path, dialect)
    prefix = _list_prefix(path, encoding, dialect)

    def objects() -> Iterator[tuple[int, Any]]:
        with _utf8(path, encoding) as stream:
            yield from enumerate(ijson.items(stream, prefix, multiple_values=True), 1)

    return table_from_objects(path, objects, "item")


def _list_prefix(path: Path, encoding: str, dialect: Dialect) -> str:
    """Where the rows are. A top-level object that has a known column, and no usual list, is a row itself."""
    lists, is_row, previous = [], False, ""
    with _utf8(path, encoding) as stream:
        for prefix, event, value in ijson.parse(stream, multiple_values=True):
            if prefix.count(".") > 2 * MAX_NESTING:
                raise DataError(f"{path.name} is nested more than {MAX_NESTING} levels deep.")
            if (previous, event) == ("start_array", "start_map") and "item" not in prefix.split(".")[:-1]:
                if prefix == "item" or prefix.split(".")[-2].lower() in LIST_NAMES:
                    return str(prefix)
                lists.append(prefix)
            is_row |= (prefix, event) == ("", "map_key") and column_name(value) in dialect.known
            if (prefix, event) == ("", "end_map"):
                return "" if is_row or not lists else str(lists[0])
            previous = event
    return "item"


@contextmanager
def _utf8(path: Path, encoding: str) -> Iterator[Any]:
    try:
        with reading(path), io.TextIOWrapper(open_bytes(path), encoding) as text:
            yield SimpleNamespace(read=lambda size: text.read(size).removeprefix("\ufeff").encode())
    except ijson.JSONError as error:
        raise DataError(f"{path.name} is not valid JSON: {' '.join(str(error).split())[:200]}") from None
