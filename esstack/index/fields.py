"""The fields that can be filtered on, and users' filters as query clauses. Pure functions."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise, zip_longest
from typing import Any

from esstack.core import AttributeType, Request
from esstack.core.errors import UsageError
from esstack.core.field_names import column_name
from esstack.core.filters import MAX_FILTERS, Filter, parse_filter
from esstack.index.requests import Json, all_of, any_of, none_of
from esstack.index.words.spellings import PATH_MARK, PATH_SEPARATOR, path_parts, value_key

RANGES = {"<": ["lt"], "<=": ["lte"], ">": ["gt"], ">=": ["gte"], "=": ["gte", "lte"], "!=": ["gte", "lte"]}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
EXAMPLES = {"number": "499.99", "boolean": "true or false", "date": "2025-12-31"}
VARIANT_DOCS = "variant_docs"
"""A nested document for each variant."""
VARYING = "varying"
"""In a product and in each of its nested documents, the fields that its variants have values of their own for."""


@dataclass(frozen=True)
class Field:
    kind: AttributeType
    path: str
    """Holds the value as it was written."""
    folded: str | None = None
    """Holds it in lower case, or as its key."""
    analysed: bool = False
    """A text field with no keyword form, which can only be matched as a phrase."""
    searchable: bool = True
    has_doc_values: bool = True
    largest: float = math.inf
    """An integer field refuses a search for a number beyond its range."""
    keyed: bool = False
    """Whether `folded` holds keys, with doc values, and for a category those of its ancestors too."""
    is_tree: bool = False
    """A value such as `Home > Kitchen` includes those below it."""
    variant: "Field | None" = None
    """The same field in the nested documents of variants, if variants may differ in it."""

    @property
    def exact_path(self) -> str:
        """To sort by, and to count."""
        return self.folded if self.keyed and self.folded else self.path

    def key(self, value: str) -> str:
        """Equal for the values that a filter does not tell apart."""
        if self.is_tree:
            value = PATH_SEPARATOR.join(path_parts(value))
        if self.keyed:
            return value_key(value)
        if self.folded:
            return value if self.folded == self.path else value.lower()
        return value.encode().lower().decode()  # The server's `case_insensitive` knows only ASCII.

    def varies(self) -> Json:
        """A clause for the products, or nested documents, whose variants have this field's values."""
        marker = VARYING if self.variant else f"{VARIANT_DOCS}.{VARYING}"
        return {"term": {marker: (self.variant or self).path.rpartition(".")[2]}}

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


def exact_field(name: str, fields: Mapping[str, Field]) -> Field:
    """One to sort by, or to count the values of."""
    field = find_field(name, fields)
    if not field.has_doc_values:
        reason = "is analysed text" if field.analysed else "is mapped without doc values"
        raise UsageError(f"'{name}' {reason}, which can be neither sorted nor counted.")
    return field


@dataclass(frozen=True)
class FieldCondition:
    """What one value of a field must meet: any of several `=`, all of several `!=`, or the ends of a range."""

    field: Field
    filters: Sequence[Filter]

    @property
    def excludes(self) -> bool:
        return self.filters[0].operator == "!="

    def on_product(self) -> Json:
        return self._clause(self.field)

    def on_variant(self) -> Json:
        """Where a product's variants do not vary in the field, the product decides, and so all of them pass."""
        field = self.field.variant
        assert field
        passing = [self._clause(field), none_of([field.varies()])]
        return any_of(passing + self._other_values(field) if self.excludes else passing)

    def _clause(self, field: Field) -> Json:
        if self.filters[0].operator not in ("=", "!="):
            return _range(self.filters, field)
        equal = [_equal(each, field) for each in self.filters]
        return none_of(equal) if self.excludes else any_of(equal)

    def _other_values(self, field: Field) -> list[Json]:
        """A variant that comes in black or red is not only black."""
        if field.kind not in ("keyword", "number"):
            return []
        values = {field.key(f.value) if field.keyed else _typed(f, field.kind) for f in self.filters}
        gaps = pairwise([None, *sorted(values), None])
        return [{"range": {field.path: {"gt": below, "lt": above}}} for below, above in gaps]


def filter_clauses(
    filters: Sequence[str], fields: Mapping[str, Field], scope: Sequence[str] = ()
) -> list[Json]:
    """Those on the fields of variants, in `filters` and `scope` alike, must hold on one and the same variant."""
    conditions = _conditions(scope, fields) + _conditions(filters, fields)
    # A product holds the values of all its variants, so it meets what any of them meets, exclusions apart.
    clauses = [
        any_of([c.on_product(), c.field.varies()]) if c.excludes and c.field.variant else c.on_product()
        for c in conditions
    ]
    of_variants = [c for c in conditions if c.field.variant]
    if len(of_variants) > 1 or any(c.excludes for c in of_variants):
        one_variant = in_a_variant(all_of([c.on_variant() for c in of_variants]))
        clauses.append(any_of([one_variant, none_of([{"exists": {"field": VARYING}}])]))
    return clauses


def variant_clauses(request: Request, fields: Mapping[str, Field]) -> list[Json]:
    """For the nested documents of variants. Empty if no filter is on a field of theirs."""
    conditions = _conditions(request.scope, fields) + _conditions(request.filters, fields)
    return [condition.on_variant() for condition in conditions if condition.field.variant]


def in_a_variant(clause: Json) -> Json:
    return {"nested": {"path": VARIANT_DOCS, "query": clause, "score_mode": "none"}}


def _conditions(filters: Sequence[str], fields: Mapping[str, Field]) -> list[FieldCondition]:
    if len(filters) > MAX_FILTERS:
        raise UsageError(f"There are {len(filters)} filters; the limit is {MAX_FILTERS}.")
    grouped: dict[Field, defaultdict[str, list[Filter]]] = {}
    for each in map(parse_filter, filters):
        grouped.setdefault(find_field(each.field, fields), defaultdict(list))[each.operator[0]].append(each)
    conditions = []
    for field, by_sign in grouped.items():
        ranges = [list(filter(None, ends)) for ends in zip_longest(by_sign[">"], by_sign["<"])]
        conditions += [
            FieldCondition(field, group) for group in (*ranges, by_sign["!"], by_sign["="]) if group
        ]
    return conditions


def _range(ends: Sequence[Filter], field: Field) -> Json:
    if field.kind not in ("number", "date"):
        raise UsageError(f"{ends[0]}: '{ends[0].field}' holds no numbers or dates, so only = and != apply.")
    bounds = {bound: _typed(end, field.kind) for end in ends for bound in RANGES[end.operator]}
    form = {"format": "strict_date_optional_time"} if field.kind == "date" else {}
    return {"range": {field.path: bounds | form}}


def _equal(condition: Filter, field: Field) -> Json:
    value = condition.value
    if field.kind in ("number", "date"):
        return _range([condition], field)
    if field.kind == "boolean":
        return {"term": {field.path: _typed(condition, field.kind)}}
    if field.analysed:
        return {"match_phrase": {field.path: value}}
    if field.keyed:
        return {"term": {field.folded: field.key(value)}}
    if not field.is_tree:
        return _in_any_case("term", field, value)
    # Without keys, the index knows neither a category's ancestors nor how its path is spaced.
    paths = {separator: separator.join(path_parts(value)) for separator in (PATH_SEPARATOR, PATH_MARK)}
    itself = [_in_any_case("term", field, path) for path in dict.fromkeys([value, *paths.values()])]
    below = [_in_any_case("prefix", field, path + separator) for separator, path in paths.items()]
    return any_of(itself + below)


def _in_any_case(query: str, field: Field, value: str) -> Json:
    if field.folded:
        return {query: {field.folded: value}}
    return {query: {field.path: {"value": value, "case_insensitive": True}}}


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
