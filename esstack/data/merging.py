"""Joins judgments from several sources. A later source corrects an earlier one, but a model never corrects a person."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import DataError
from esstack.core.progress import log


class QueryLookup:
    """Finds a query by its id or, if it has none of its own, by its text in any letter case and its filters."""

    def __init__(self, queries: Iterable[JudgedQuery] = ()) -> None:
        self._by_id: dict[str, JudgedQuery] = {}
        self._by_search: defaultdict[object, list[JudgedQuery]] = defaultdict(list)
        for query in queries:
            self.add(query)

    def add(self, query: JudgedQuery) -> None:
        if self._by_id.setdefault(query.id, query) is query:
            self._by_search[_search(query)].append(query)

    def find(self, query: JudgedQuery) -> JudgedQuery | None:
        known = self._by_id.get(query.id)
        # Someone may search for "42", which is another query's id.
        if query.has_own_id or (known and known.text in ("", query.text)):
            return known
        alike = [
            other
            for other in self._by_search.get(_search(query), ())
            if other.locale == query.locale or not (other.locale and query.locale)
        ]
        return max(alike, key=lambda other: other.text == query.text, default=None)


class Spellings:
    """Gives each query of one file the letter case and order of filters that it first came with."""

    def __init__(self) -> None:
        self._first: dict[object, JudgedQuery] = {}

    def first(self, query: JudgedQuery) -> JudgedQuery:
        first = self._first.setdefault((_search(query), query.locale), query)
        return replace(query, id=first.id, text=first.text, filters=first.filters)


def with_repeats_summed(queries: Iterable[JudgedQuery]) -> list[JudgedQuery]:
    """For a list of queries, where a query that has no id and is listed again was searched again."""
    repeats: defaultdict[object, list[JudgedQuery]] = defaultdict(list)
    for position, query in enumerate(queries):
        repeats[position if query.has_own_id else (_search(query), query.locale)].append(query)
    return list(map(_summed, repeats.values()))


def merge(base: Judgments, more: Judgments, *, only_known: bool = False) -> Judgments:
    if base.labels and more.labels and base.labels != more.labels:
        raise DataError(
            f"{more.origin} and {base.origin} use different sets of labels, whose grades do not mix."
        )
    queries, lookup = {query.id: query for query in base.queries}, QueryLookup(base.queries)
    left_out = 0
    for query in more.queries:
        if found := lookup.find(query):
            known = queries[found.id]
            if query.has_own_id and known.text and query.text and known.text.split() != query.text.split():
                raise DataError(
                    f"Query {query.id} is '{known.text}' in {base.origin} but '{query.text}' in {more.origin}."
                )
            queries[known.id] = corrected(_completed(known, query), query)
        elif only_known:
            left_out += bool(query.grades)
        else:
            id = f"{query.id} | {more.origin}" if query.id in queries else query.id
            queries[id] = replace(query, id=id)
    if left_out:
        log.warning(
            "%d queries of %s are not among the judged ones, and are left out.", left_out, more.origin
        )
    origin = " and ".join(filter(None, [base.origin, more.origin]))
    return Judgments(list(queries.values()), base.labels or more.labels, origin, (*base.files, *more.files))


def corrected(earlier: JudgedQuery, later: JudgedQuery) -> JudgedQuery:
    """A negative grade means "not judged", and corrects nothing."""
    peoples = earlier.peoples_grades
    taken = {
        id: grade
        for id, grade in later.grades.items()
        if not (id in later.by_model and id in peoples) and (grade >= 0 or id not in earlier.grades)
    }
    by_model = {id: model for id, model in earlier.by_model.items() if id not in taken}
    by_model |= {id: model for id, model in later.by_model.items() if id in taken}
    return replace(earlier, grades={**earlier.grades, **taken}, by_model=by_model)


def describe_queries(
    judgments: Judgments, topics: Sequence[JudgedQuery], stored: Judgments | None
) -> Judgments:
    """Takes what `topics` say of each query, by id or text. A query with no text may take a stored one's."""
    by_text: defaultdict[str, list[JudgedQuery | None]] = defaultdict(list)
    for query in topics:
        by_text[query.text.lower()].append(query)
    by_id = {query.id: query for query in topics or (stored.queries if stored else ())}
    queries, matched = [], 0
    for query in judgments.queries:
        other = by_id.get(query.id) if topics or not query.text else None
        if query.text and (other is None or other.text.lower() != query.text.lower()):
            other, *rivals = by_text.get(query.text.lower()) or [None]
            if rivals:
                raise DataError(
                    f"The queries file lists '{query.text}' more than once. Give both files a query_id."
                )
        matched += other is not None
        queries.append(_completed(query, other) if other else query)
    if nameless := [query.id for query in queries if not query.text]:
        raise DataError(
            f"{len(nameless):,} judged queries have an id but no text, such as {nameless[0]}. With --queries "
            "(in Python, queries=), give TREC topics, a table, or a file that has an id, a tab and a query a line."
        )
    if topics and matched < len(queries):
        log.warning("The queries file lists only %d of the %d judged queries.", matched, len(queries))
    return replace(judgments, queries=queries)


def _completed(query: JudgedQuery, other: JudgedQuery) -> JudgedQuery:
    """With what only `other` says of it, grades apart."""
    taken = {f.name: getattr(other, f.name) for f in fields(query) if not getattr(query, f.name)}
    return replace(replace(query, **taken), grades=query.grades, by_model=query.by_model)


def _summed(repeats: Sequence[JudgedQuery]) -> JudgedQuery:
    counts = [query.traffic for query in repeats if query.traffic is not None]
    is_weighted = any(query.weight is not None for query in repeats)
    weights = [(query.traffic or 0) if query.weight is None else query.weight for query in repeats]
    return replace(
        repeats[0], traffic=sum(counts) if counts else None, weight=sum(weights) if is_weighted else None
    )


def _search(query: JudgedQuery) -> object:
    return (
        " ".join(unicodedata.normalize("NFC", query.text).casefold().split()),
        frozenset(query.filters),
        str(sorted(query.parameters.items())),
    )
