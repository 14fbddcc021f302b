"""Finds out, in one search, which of a few products meet which of several query clauses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TypeVar

from esstack.core import Request
from esstack.core.settings.sections import MAX_DEPTH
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
        for keys, some in product(_slices(list(clauses), BITS), _slices(ids, MAX_DEPTH)):
            bits = [
                {"constant_score": {"filter": clauses[key], "boost": 2**bit}} for bit, key in enumerate(keys)
            ]
            query = {
                "bool": {
                    "filter": [index.by_id(some), *index.restrictions(request.unfiltered)],
                    "should": bits,
                }
            }
            searches.append((request, {"query": query} | index.one_of_each(some), 0))
            parts.append((number, keys))
    meeting: defaultdict[tuple[int, Key], set[str]] = defaultdict(set)
    for (number, keys), scores in zip(parts, index.search(searches), strict=True):
        for bit, key in enumerate(keys):
            meeting[number, key].update(id for id, score in scores.items() if int(score) >> bit & 1)
    return [
        {key: Condition(clause, frozenset(meeting[number, key])) for key, clause in clauses.items()}
        for number, (_, _, clauses) in enumerate(questions)
    ]


def _slices(items: Sequence[Key], size: int) -> list[Sequence[Key]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
