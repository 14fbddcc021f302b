"""The one reader of lists of queries: a table, TREC topics, or a query a line."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from esstack.core import JudgedQuery
from esstack.core.errors import DataError
from esstack.core.field_names import match_roles
from esstack.data.judgment_files import JUDGMENT_ROLES
from esstack.data.merging import with_repeats_summed
from esstack.data.query_columns import COUNT, QUERY_ROLES, QueryColumns, whole_count
from esstack.data.tables.in_memory import Source, TableSource, as_source
from esstack.data.tables.opening import FORMATS, open_table, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import HEADER_SEARCH_ROWS, Dialect, has_header, tidy
from esstack.data.tables.values import as_text

TOPIC_ROLES = QUERY_ROLES | {
    "query_id": [*QUERY_ROLES["query_id"], "id"],
    "query": [*QUERY_ROLES["query"], "text", "title"],
}
TREC_TOPIC = re.compile(
    r"<num>\s*(?:Number:)?\s*([^<\s]+).*?<title>\s*(?:Topic:)?([^<]+)", re.DOTALL | re.IGNORECASE
)
# A space is no separator, or "55 inch tv" would have an id; nor is the comma of "1,5 l bottle".
ID_AND_TEXT = re.compile(r"([^\t]+)\t([^\t]+)|([A-Za-z]?\d+)[:,;] ?(\D.*)")
TEXT_AND_COUNT = re.compile(rf"([^\t]+)\t({COUNT.pattern})")
ENDS_IN_NUMBER_CELL = re.compile(r".+[,;]\d[\d.]*%?")
SEARCHED_WORDS = {"q", "term", "keyword", "keywords"}
"""Headers that shoppers also type. Alone on a line, they head a list only at its very top."""

TopicSource = TableSource | Sequence[str | JudgedQuery] | Mapping[str, str]
"""A mapping gives the texts by id."""


def read_topics(given: TopicSource, dialect: Dialect) -> list[JudgedQuery]:
    """From a file, a table or the queries themselves. They have no grades yet."""
    if isinstance(given, Mapping):
        given = [{"query_id": id, "query": text} for id, text in given.items()]
    source = as_source(given)
    name = source.name
    if isinstance(source, Path):
        queries = _from_file(source, dialect)
    elif any(isinstance(row, dict) for row in source.rows):
        queries = _from_table(source, dialect)
    else:
        queries = [
            row if isinstance(row, JudgedQuery) else JudgedQuery.of_text(as_text(tidy(row) or ""))
            for row in source.rows
        ]
    if not isinstance(source, Path) and (blank := [at for at, query in enumerate(queries) if not query.text]):
        raise DataError(f"Query {queries[blank[0]].id or blank[0]} of {name} has no text.")

    by_id: dict[str, JudgedQuery] = {}
    for query in queries:
        if query.text and by_id.setdefault(query.id, query).text != query.text:
            raise DataError(
                f"In {name}, query {query.id} is both '{by_id[query.id].text}' and '{query.text}'."
            )
    if not by_id:
        raise DataError(f"There are no queries in {name}.")
    return list(by_id.values())


def _from_file(path: Path, dialect: Dialect) -> list[JudgedQuery]:
    if not path.is_file():
        raise DataError(f"{path} is not a file.")
    if format_suffix(path) not in FORMATS:
        lines = [line.strip() for line in text_lines(path, text_encoding(path, dialect)) if line.strip()]
        if topics := TREC_TOPIC.findall("\n".join(lines)):
            return [_with_id(id, text) for id, text in topics]
        below_top = [line for line in lines[1:HEADER_SEARCH_ROWS] if line.lower() not in SEARCHED_WORDS]
        if not any(map(_is_header, [*lines[:1], *below_top])):
            return with_repeats_summed(_from_lines(lines, path.name))
    return _from_table(path, dialect)


def _from_table(source: Source, dialect: Dialect) -> list[JudgedQuery]:
    table, roles = open_table(source, TOPIC_ROLES, dialect)
    require_role(table, roles, "query", "Head it `query`.")
    columns = QueryColumns(table, roles, dialect)
    queries = [columns.query_as_first_spelt(*row) for row in table.rows()]
    # Each row of judgments repeats its query's traffic.
    are_judgments = match_roles(list(table.headers), JUDGMENT_ROLES, {}).keys() >= {"id", "grade"}
    return queries if are_judgments else with_repeats_summed(queries)


def _is_header(line: str) -> bool:
    """A shopper may well search for "filter" or "tags", so one such word makes no header."""
    cells = re.split(r"[,;\t|]", line)
    names_the_query = has_header(cells, {"query": QUERY_ROLES["query"]})
    return names_the_query or (len(cells) > 1 and has_header([line], TOPIC_ROLES))


def _from_lines(lines: Sequence[str], name: str) -> list[JudgedQuery]:
    """A line has an id or a count only if every line has."""
    if counted := _split_all(TEXT_AND_COUNT, lines):
        return [
            JudgedQuery.of_text(_unquoted(text), traffic=whole_count(count, name)) for text, count in counted
        ]
    if numbered := _split_all(ID_AND_TEXT, lines):
        return [_with_id(id.strip(), _unquoted(text)) for id, text in numbered]
    if row := _table_row(lines):
        raise DataError(
            f"{name} has several columns, as in {row[:60]!r}, and no header that names the query's. Head it `query`."
        )
    return [JudgedQuery.of_text(_unquoted(line)) for line in lines]


def _table_row(lines: Sequence[str]) -> str | None:
    """A line that shows these to be rows of cells, rather than queries."""
    if len(lines) > 1 and re.search("[,;]", lines[0]) and all(map(ENDS_IN_NUMBER_CELL.fullmatch, lines[1:])):
        return lines[1]
    return next((line for line in lines if "\t" in line), None)


def _split_all(pattern: re.Pattern[str], lines: Sequence[str]) -> list[list[str]]:
    parts = [list(filter(None, match.groups())) for line in lines if (match := pattern.fullmatch(line))]
    return parts if len(parts) == len(lines) else []


def _with_id(id: str, text: str) -> JudgedQuery:
    return replace(JudgedQuery.of_text(text), id=id)


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) < csv.field_size_limit() and cell[:1] == cell[-1:] == '"'
    return next(csv.reader([cell], delimiter="\0"))[0] if is_quoted else cell
