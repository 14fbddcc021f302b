"""Filters as users write them: `price<500`, `brand=Sony`."""

import re
from dataclasses import dataclass

from esstack.core.errors import UsageError

MAX_FILTERS = 100
FILTER = re.compile(r"\s*([^<>=!]{1,200}?)\s*(<=|>=|!=|==?|<|>)\s*(\S.{0,1023}?)\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Filter:
    field: str
    operator: str
    value: str

    def __str__(self) -> str:
        return f"{self.field}{self.operator}{self.value}"


def parse_filter(text: str) -> Filter:
    match = FILTER.fullmatch(text[:2000])
    if not match or not match[1].strip():
        raise UsageError(
            f"'{text[:80]}' is not a filter. Write a field, one of = != < <= > >=, and a value: price<500"
        )
    field, operator, value = match.groups()
    if len(value) > 2 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1]
    return Filter(field, "=" if operator == "==" else operator, value)
