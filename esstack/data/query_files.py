"""Lists of queries: a table, or TREC topics."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from esstack.data.tables.columns import Column, ColumnSurvey, settle
from esstack.data.tables.opening import FORMATS, open_table, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import Cells, Dialect, Table, has_header
from esstack.data.tables.values import as_text, number_readings
from esstack.data.tables.writing import restore
from esstack.errors import DataError, UsageError
from esstack.filters import parse_filter
from esstack.records import JudgedQuery

QUERY_ROLES = {
    "query_id": ["query_id", "qid", "topic", "topic_id"],
    "query": [
        "query",
        "query_text",
        "search_term",
        "search_query",
        "user_query",
        "keyword",
        "keywords",
        "q",
        "term",
        "suchbegriff",
    ],
    "filters": ["filters", "filter"],
    "parameters": ["parameters", "params"],
    "locale": ["locale", "product_locale", "language", "lang"],
    "tags": ["tags", "tag", "segment"],
    "traffic": [
        "traffic",
        "count",
        "frequency",
        "freq",
        "searches",
        "volume",
        "total_unique_searches",
        "search_count",
        "hits",
        "uses",
    ],
    "weight": ["query_weight"],
}
LIST_ROLES = QUERY_ROLES | {
    "query_id": [*QUERY_ROLES["query_id"], "id"],
    "query": [*QUERY_ROLES["query"], "text", "title"],
}
PARAMETER_PREFIXES = ("param_", "params_", "parameters_")
TOPIC = re.compile(
    r"<num>\s*(?:Number:)?\s*([^<\s]+).*?<title>\s*(?:Topic:)?([^<]+)", re.DOTALL | re.IGNORECASE
)


class QueryColumns:
    """Reads the query that a row is about."""

    def __init__(self, table: Table, roles: Mapping[str, str], dialect: Dialect) -> None:
        self._table, self._roles = table, roles
        self._weights = number_column(table, roles["weight"], dialect) if "weight" in roles else None
        # By the name as written, since a template's parameters are case-sensitive.
        self._parameters = {
            name: re.sub(r"^[A-Za-z]+[\W_]+", "", header)
            for name, header in table.headers.items()
            if name.startswith(PARAMETER_PREFIXES)
        }

    def query(self, number: int, cells: Cells) -> JudgedQuery:
        """Without an id column, the id is the text, with whatever sets it apart from the same text elsewhere."""
        cell = {role: cells[name] for role, name in self._roles.items() if name in cells}
        text = " ".join(restore(as_text(cell.get("query", ""))).split())
        try:
            filters = tuple(str(parse_filter(part)) for part in _parts(cell.get("filters"), r"[;\n]"))
            parameters = dict(orjson.loads(cell["parameters"])) if "parameters" in cell else {}
        except (UsageError, ValueError, TypeError) as error:
            raise DataError(f"{self._table.where(number)}: bad filters or parameters. {error}") from None
        filters += tuple(
            f"{name.partition('_')[2]}={as_text(value)}"
            for name, values in cells.items()
            if name.startswith(("filter_", "filters_"))
            for value in (values if isinstance(values, list) else [values])
        )
        parameters |= {key: cells[name] for name, key in self._parameters.items() if name in cells}
        parameters = orjson.loads(orjson.dumps(parameters, default=float))
        locale = as_text(cell.get("locale", "")).lower()
        distinctions = [*filters, *([locale] if locale else []), *(f"{k}={v}" for k, v in parameters.items())]
        id = restore(as_text(cell["query_id"])) if "query_id" in cell else " | ".join([text, *distinctions])
        if not text and "query_id" not in cell:
            raise DataError(f"{self._table.where(number)} has no query.")
        traffic = whole_count(cell["traffic"], self._table.where(number)) if "traffic" in cell else None
        weight = self._weights.value(cell["weight"]) if self._weights and "weight" in cell else None
        if (weight or 0) < 0:
            raise DataError(f"{self._table.where(number)}: a weight cannot be negative.")
        return JudgedQuery(
            id, text, {}, locale, _parts(cell.get("tags"), r"[;,|\n]"), filters, parameters, traffic, weight
        )


def read_queries(path: Path, dialect: Dialect) -> dict[str, JudgedQuery]:
    """By id. They have no grades yet."""
    if format_suffix(path) not in FORMATS:
        content = "".join(text_lines(path, text_encoding(path, dialect)))
        if topics := TOPIC.findall(content):
            return {id: JudgedQuery(id, " ".join(text.split()), {}) for id, text in topics}
        if not has_header(content.splitlines()[:30], LIST_ROLES):
            pairs = [
                re.split(r"[\s:,;]+", line.strip(), maxsplit=1)
                for line in content.splitlines()
                if line.strip()
            ]
            return {pair[0]: JudgedQuery(pair[0], pair[-1].strip('"'), {}) for pair in pairs}
    return read_query_table(path, dialect)


def read_query_table(path: Path, dialect: Dialect) -> dict[str, JudgedQuery]:
    table, roles = open_table(path, LIST_ROLES, dialect)
    require_role(table, roles, "query", "Head it `query`.")
    columns = QueryColumns(table, roles, dialect)
    return {query.id: query for query in (columns.query(*row) for row in table.rows())}


def number_column(table: Table, name: str, dialect: Dialect) -> Column:
    survey = ColumnSurvey(name, "number")
    for number, cells in table.rows():
        if name in cells and not survey.see(number, cells[name]):
            raise DataError(
                f"{table.where(number)}: {table.headers[name]} '{as_text(cells[name])[:60]}' is not a number."
            )
    return settle([survey], table, dialect)[name]


def whole_count(cell: Any, where: str) -> int:
    """Searches come whole, so "1,200" and "1.200" are both twelve hundred."""
    text = as_text(cell)
    readings = number_readings(text)
    count = min(readings.values(), default=-1) if "e" in text.lower() else max(readings.values(), default=-1)
    if count < 0 or count != int(count):
        raise DataError(
            f"{where}: '{as_text(cell)[:60]}' is not a count of searches. Head a share `query_weight`."
        )
    return int(count)


def _parts(cell: Any, separators: str) -> tuple[str, ...]:
    return (
        tuple(filter(None, map(str.strip, re.split(separators, as_text(cell))))) if cell is not None else ()
    )
