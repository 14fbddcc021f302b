"""The columns that describe a query, in a table of queries, judgments or clicks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import orjson

from esstack.core import JudgedQuery
from esstack.core.errors import DataError, UsageError
from esstack.core.filters import parse_filter
from esstack.data.merging import Spellings
from esstack.data.tables.columns import Column, ColumnSurvey, settle
from esstack.data.tables.table import Cells, Dialect, Table
from esstack.data.tables.values import as_text, number_readings
from esstack.data.tables.writing import restore

QUERY_ROLES = {
    "query_id": ["query_id", "qid", "q_id", "topic", "topic_id"],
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
        "uses",
    ],
    "weight": ["query_weight"],
}
PARAMETER_PREFIXES = ("param_", "params_", "parameters_")
FILTER_SEPARATORS = r"[;\n]"
COUNT = re.compile(r"\d+|\d{1,3}(?:[.,]\d{3})+")
"""What is taken for a count of searches where no header says so."""


class QueryColumns:
    """Reads the query that a row is about."""

    def __init__(self, table: Table, roles: Mapping[str, str], dialect: Dialect) -> None:
        self._table, self._roles, self._spellings = table, roles, Spellings()
        self._weights = number_column(table, roles["weight"], dialect) if "weight" in roles else None
        # By the name as written, since a template's parameters are case-sensitive.
        self._parameters = {
            name: re.sub(r"^[A-Za-z]+[\W_]+", "", header)
            for name, header in table.headers.items()
            if name.startswith(PARAMETER_PREFIXES)
        }

    def query(self, number: int, cells: Cells) -> JudgedQuery:
        cell = {role: cells[name] for role, name in self._roles.items() if name in cells}
        text = " ".join(restore(as_text(cell.get("query", ""))).split())
        try:
            filters = tuple(str(parse_filter(part)) for part in _filters_in(cell.get("filters")))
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
        if not text and "query_id" not in cell:
            raise DataError(f"{self._table.where(number)} has no query.")
        traffic = whole_count(cell["traffic"], self._table.where(number)) if "traffic" in cell else None
        weight = self._weights.value(cell["weight"]) if self._weights and "weight" in cell else None
        if (weight or 0) < 0:
            raise DataError(f"{self._table.where(number)}: a weight cannot be negative.")
        tags = _parts(cell.get("tags"), r"[;,|\n]")
        query = JudgedQuery.of_text(
            text, locale, filters, tags=tags, parameters=parameters, traffic=traffic, weight=weight
        )
        return replace(query, id=restore(as_text(cell["query_id"]))) if "query_id" in cell else query

    def query_as_first_spelt(self, number: int, cells: Cells) -> JudgedQuery:
        """Rows with no id that differ only in letter case or in the order of filters are about one query."""
        query = self.query(number, cells)
        return query if self._roles.get("query_id") in cells else self._spellings.first(query)


def query_cells(query: JudgedQuery) -> dict[str, str]:
    """What `QueryColumns` reads back as this query."""
    return {
        "query_id": query.id if query.has_own_id else "",
        "query": query.text,
        "locale": query.locale,
        "filters": _filters_cell(query.filters),
        "parameters": orjson.dumps(query.parameters).decode() if query.parameters else "",
        "tags": "; ".join(query.tags),
        "traffic": str(int(query.traffic or 0) or ""),
        "query_weight": str(query.weight or ""),
    }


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
        fix = "Write a whole number, or leave the cell empty."
        if count > 0 or text.endswith("%"):
            fix = "If the column holds shares of the traffic, name it `query_weight`."
        raise DataError(f"{where}: '{text[:60]}' is not a count of searches. {fix}")
    return int(count)


def _filters_cell(filters: Sequence[str]) -> str:
    """A JSON list, if a value holds a separator."""
    if any(re.search(FILTER_SEPARATORS, text) for text in filters):
        return orjson.dumps(filters).decode()
    return "; ".join(filters)


def _filters_in(cell: Any) -> Sequence[str]:
    if isinstance(cell, str) and cell.startswith("["):
        return [as_text(text) for text in orjson.loads(cell)]
    return _parts(cell, FILTER_SEPARATORS)


def _parts(cell: Any, separators: str) -> tuple[str, ...]:
    return (
        tuple(filter(None, map(str.strip, re.split(separators, as_text(cell))))) if cell is not None else ()
    )
