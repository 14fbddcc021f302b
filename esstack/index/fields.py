"""The fields that can be filtered on, and users' filters as query clauses. Pure functions."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from esstack.core import AttributeType
from esstack.core.errors import UsageError
from esstack.core.field_names import column_name
from esstack.core.filters import MAX_FILTERS, Filter, parse_filter
from esstack.index.requests import Json

RANGES = {"<": ["lt"], "<=": ["lte"], ">": ["gt"], ">=": ["gte"], "=": ["gte", "lte"], "!=": ["gte", "lte"]}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
EXAMPLES = {"number": "499.99", "boolean": "true or false", "date": "2025-12-31"}


@dataclass(frozen=True)
class Field:
    kind: AttributeType
    path: str
    """Holds the value as it was written."""
    folded: str | None = None
    """Holds it in lower case."""
    analysed: bool = False
    """A text field with no keyword form, which can only be matched as a phrase."""
    searchable: bool = True
    has_doc_values: bool = True
    largest: float = math.inf
    """An integer field refuses a search for a number beyond its range."""

    def possible_codes(self, codes: Sequence[str]) -> list[str]:
        """Those that the field could hold."""
        if self.kind != "number":
            return list(codes)
        return [c for c in codes if re.fullmatch("-?[0-9]{1,20}", c) and abs(int(c)) <= self.largest]


def find_name(name: str, fields: Mapping[str, Field]) -> str:
    found = name if name in fields else {column_name(known): known for known in fields}.get(column_name(name))
    if found is None:
        raise UsageError(f"This index has no field '{name}'. It has: {', '.join(sorted(fields))}.")
    return found


def find_field(name: str, fields: Mapping[str, Field]) -> Field:
    return fields[find_name(name, fields)]


def filter_clauses(filters: Sequence[str], fields: Mapping[str, Field]) -> list[Json]:
    if len(filters) > MAX_FILTERS:
        raise UsageError(f"There are {len(filters)} filters; the limit is {MAX_FILTERS}.")
    clauses: list[Json] = []
    alternatives = defaultdict(list)
    for condition in map(parse_filter, filters):
        field = find_field(condition.field, fields)
        clause = _clause(condition, field)
        if condition.operator == "=":
            alternatives[field].append(clause)
        else:
            clauses.append({"bool": {"must_not": clause}} if condition.operator == "!=" else clause)
    return clauses + [
        {"bool": {"should": options, "minimum_should_match": 1}} for options in alternatives.values()
    ]


def _clause(condition: Filter, field: Field) -> Json:
    """For `!=`, the clause to negate."""
    if field.kind in ("number", "date"):
        bounds = dict.fromkeys(RANGES[condition.operator], _typed(condition, field.kind))
        return {
            "range": {
                field.path: bounds | ({"format": "strict_date_optional_time"} if field.kind == "date" else {})
            }
        }
    if condition.operator not in ("=", "!="):
        raise UsageError(
            f"{condition}: '{condition.field}' holds no numbers or dates, so only = and != apply."
        )
    if field.kind == "boolean":
        return {"term": {field.path: _typed(condition, field.kind)}}
    if field.analysed:
        return {"match_phrase": {field.path: condition.value}}
    if field.folded:
        return {"term": {field.folded: condition.value}}
    return {"term": {field.path: {"value": condition.value, "case_insensitive": True}}}


def _typed(condition: Filter, kind: str) -> Any:
    text = condition.value
    try:
        if kind == "boolean":
            return BOOLEANS[text.lower()]
        if kind == "date":
            moment = datetime.fromisoformat(text).isoformat()
            # The server takes a bare date for the whole day.
            return moment if len(text) > 10 else moment[:10]
        if math.isfinite(number := float(text)):
            return number
    except (KeyError, ValueError):
        pass
    raise UsageError(f"{condition}: '{condition.field}' holds a {kind}. Write it as {EXAMPLES[kind]}.")
