"""Finds out, in one search, which of a few products meet which of several query clauses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from esstack.core import Request
from esstack.index.requests import Json, all_of, any_of, none_of
from esstack.index.search_index import SearchIndex

MOST_CLAUSES = 23
"""Each is one bit of a hit's score, which is a float32."""


@dataclass(frozen=True)
class Condition:
    clause: Json
    ids: frozenset[str]
    """Those that meet it, of the products that were asked about."""

    def __and__(self, other: Condition) -> Condition:
        return Condition(all_of([self.clause, other.clause]), self.ids & other.ids)

    def __or__(self, other: Condition) -> Condition:
        return Condition(any_of([self.clause, other.clause]), self.ids | other.ids)

    def __sub__(self, other: Condition) -> Condition:
        return Condition(all_of([self.clause, none_of([other.clause])]), self.ids - other.ids)


def conditions(
    index: SearchIndex, questions: Sequence[tuple[Request, Sequence[str], Sequence[Json]]]
) -> list[list[Condition]]:
    """For each (request, ids, clauses), a condition for each clause. The request's filters do not count."""
    searches = []
    for request, ids, clauses in questions:
        assert len(clauses) <= MOST_CLAUSES
        bits = [{"constant_score": {"filter": clause, "boost": 2**bit}} for bit, clause in enumerate(clauses)]
        within = [index.by_id(ids), *index.restrictions(request.unfiltered)]
        searches.append(
            (request, {"query": {"bool": {"filter": within, "should": bits}}} | index.one_of_each(ids), 0)
        )
    return [
        [
            Condition(clause, frozenset(id for id, score in scores.items() if int(score) >> bit & 1))
            for bit, clause in enumerate(clauses)
        ]
        for (_, _, clauses), scores in zip(questions, index.search(searches), strict=True)
    ]
