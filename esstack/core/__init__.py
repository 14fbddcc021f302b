"""The values, settings and errors that every layer shares."""

from esstack.core.judgments import JudgedQuery, Judgments
from esstack.core.products import (
    LIST_FIELDS,
    LIST_SEPARATOR,
    TEXT_FIELDS,
    AttributeType,
    Product,
    TextKind,
    TextStyle,
)  # fmt: skip
from esstack.core.rankings import Hit, Hits, HitsByQuery, Ranking, Run, Step
from esstack.core.requests import (
    MAX_HISTORY,
    MAX_QUERY_CHARACTERS,
    Request,
    Rewrite,
    Usage,
    as_tuple,
    check_query,
)

__all__ = [
    "LIST_FIELDS", "LIST_SEPARATOR", "MAX_HISTORY", "MAX_QUERY_CHARACTERS", "TEXT_FIELDS", "AttributeType", "Hit",
    "Hits", "HitsByQuery", "JudgedQuery", "Judgments", "Product", "Ranking", "Request", "Rewrite", "Run", "Step",
    "TextKind", "TextStyle", "Usage", "as_tuple", "check_query",
]  # fmt: skip
