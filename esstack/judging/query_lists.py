"""The queries to judge: a list, or a sample of a search log."""

import csv
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from esstack.data.query_files import LIST_ROLES, QUERY_ROLES, TOPIC, read_queries, read_query_table
from esstack.data.query_log import sample_log
from esstack.data.tables.opening import FORMATS
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import HEADER_SEARCH_ROWS, Dialect, has_header
from esstack.errors import DataError
from esstack.ranking.pipeline import MAX_QUERY_CHARACTERS
from esstack.records import JudgedQuery

LOG_SAMPLE = 200


def listed_queries(source: Path | str | Sequence[str], dialect: Dialect) -> list[JudgedQuery]:
    """From a file, or from the texts themselves."""
    if not isinstance(source, Path | str):
        queries, name = [_query(text) for text in source], "the list"
    elif not (path := Path(source)).is_file():
        raise DataError(f"{path} is not a file.")
    else:
        queries, name = _read(path, dialect), path.name
    if not (distinct := {query.id: query for query in queries if query.text}):
        raise DataError(f"There are no queries in {name}.")
    return list(distinct.values())


def logged_queries(
    path: Path, size: int | None, seed: int, dialect: Dialect, columns: Mapping[str, str] | None
) -> list[JudgedQuery]:
    return [
        JudgedQuery(drawn.query, drawn.query, {}, traffic=drawn.traffic, weight=drawn.weight)
        for drawn in sample_log(path, size or LOG_SAMPLE, seed, dialect, columns)
        if len(drawn.query) <= MAX_QUERY_CHARACTERS
    ]


def shuffled(queries: Iterable[JudgedQuery], seed: int) -> list[JudgedQuery]:
    """Any first part is a fair sample, whatever the order of the file."""
    ordered = sorted(queries, key=lambda query: query.id)
    return random.Random(seed).sample(ordered, len(ordered))


def _read(path: Path, dialect: Dialect) -> list[JudgedQuery]:
    if format_suffix(path) not in FORMATS:
        lines = [line.strip() for line in text_lines(path, text_encoding(path, dialect)) if line.strip()]
        if TOPIC.search("\n".join(lines)):
            return list(read_queries(path, dialect).values())
        if not any(map(_is_header, lines[:HEADER_SEARCH_ROWS])):
            return _bare_queries(lines)
    return list(read_query_table(path, dialect).values())


def _is_header(line: str) -> bool:
    """A shopper may well search for "filter" or "tags", so one such word makes no header."""
    cells = re.split(r"[,;\t|]", line)
    names_the_query = has_header(cells, {"query": QUERY_ROLES["query"]})
    return names_the_query or (len(cells) > 1 and has_header([line], LIST_ROLES))


def _bare_queries(lines: Sequence[str]) -> list[JudgedQuery]:
    """A query a line, perhaps with an id before a tab or a count after one."""
    rows = [line.split("\t") for line in lines]
    if not all(len(row) == 2 for row in rows):
        return [_query(_unquoted(line)) for line in lines]
    if all(count.isdecimal() for _, count in rows):
        return [_query(_unquoted(text), traffic=int(count)) for text, count in rows]
    return [_query(_unquoted(text), id.strip()) for id, text in rows]


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) <= MAX_QUERY_CHARACTERS and cell[:1] == cell[-1:] == '"'
    return next(csv.reader([cell], delimiter="\0"))[0] if is_quoted else cell


def _query(text: str, id: str = "", traffic: int | None = None) -> JudgedQuery:
    text = " ".join(text.split())
    return JudgedQuery(id or text, text, {}, traffic=traffic)
