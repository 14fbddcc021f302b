"""Finds out, in one search, which of a few products meet which of several query clauses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from esstack.core import Request
from esstack.index.requests import NOTHING, Json, all_of, any_of, none_of
from esstack.index.search_index import SearchIndex

Key = TypeVar("Key")
BITS = 23
"""Each clause is one bit of a hit's score, which is a float32."""


@dataclass(frozen=True)
class Condition:
    clause: Json = field(default_factory=lambda: NOTHING)
    ids: frozenset[str] = frozenset()
    """Those that meet it, of the products that were asked about."""

    def __and__(self, other: Condition) -> Condition:
        return Condition(all_of([self.clause, other.clause]), self.ids & other.ids)

    def __or__(self, other: Condition) -> Condition:
        return Condition(any_of([self.clause, other.clause]), self.ids | other.ids)

    def __sub__(self, other: Condition) -> Condition:
        return Condition(all_of([self.clause, none_of([other.clause])]), self.ids - other.ids)


def conditions(
    index: SearchIndex, questions: Sequence[tuple[Request, Sequence[str], Mapping[Key, Json]]]
) -> list[dict[Key, Condition]]:
    """For each (request, ids, clauses), a condition for each clause. The request's filters do not count."""
    searches, parts = [], []
    for number, (request, ids, clauses) in enumerate(questions):
        within, keys = [index.by_id(ids), *index.restrictions(request.unfiltered)], list(clauses)
        for some in (keys[start : start + BITS] for start in range(0, len(keys), BITS)):
            bits = [
                {"constant_score": {"filter": clauses[key], "boost": 2**bit}} for bit, key in enumerate(some)
            ]
            searches.append(
                (request, {"query": {"bool": {"filter": within, "should": bits}}} | index.one_of_each(ids), 0)
            )
            parts.append((number, some))
    found: list[dict[Key, Condition]] = [{} for _ in questions]
    for (number, some), scores in zip(parts, index.search(searches), strict=True):
        for bit, key in enumerate(some):
            meeting = frozenset(id for id, score in scores.items() if int(score) >> bit & 1)
            found[number][key] = Condition(questions[number][2][key], meeting)
    return found
