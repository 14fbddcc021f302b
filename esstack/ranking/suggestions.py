"""Query suggestions for a search box: what many people searched for, then what the matching products are called."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from heapq import nsmallest
from itertools import islice
from pathlib import Path

from esstack.core import LIST_FIELDS, Request
from esstack.core.languages import language_of
from esstack.data.cleaning import clean
from esstack.data.query_log import LOG_ROLES, count_queries, read_log
from esstack.data.tables.table import Dialect
from esstack.data.ubi import is_service_log, read_searches
from esstack.index.analysis import STARTS_UNSPACED
from esstack.index.external_index import ExternalIndex
from esstack.index.managed_index import ManagedIndex
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json
from esstack.index.search_index import SearchIndex
from esstack.ranking.completions import (
    ONE_TYPO_FROM,
    TWO_TYPOS_FROM,
    Completer,
    Listing,
    Typed,
    Words,
    completer,
    plain,
    typos_allowed,
    words_of,
    written,
)

FEWEST_PEOPLE = 5
PERSON_COLUMNS = "client_id user_id customer_id visitor_id user_pseudo_id anonymous_id user session_id session ip"
LONG_NUMBER = re.compile(r"\d(?:[ ()./-]{0,3}\d){6}")  # As of a telephone, a card or an order.
MOST_WORDS, MOST_CHARACTERS = 8, 80
SAMPLE, SAMPLED_FROM = 80, 20_000
"""So many products are read, drawn at random from at most so many matches on each shard."""
CHECKED_PER_SUGGESTION = 2
MOST_EXPANSIONS = 20
REMEMBERED_PREFIXES = 10_000
NAMING_FIELDS = ("title", *LIST_FIELDS)


def popular_queries(path: Path, dialect: Dialect) -> dict[str, int]:
    """By how many people typed them. Only in a log that tells nobody apart does each search count as one."""
    if path.is_file() and not path.stat().st_size:  # A service's log before its first search.
        return {}
    if is_service_log(path):
        counts = count_queries((search.text, 1, search.client) for search in read_searches(path))
    else:
        counts = count_queries(read_log(path, dialect, None, {**LOG_ROLES, "person": PERSON_COLUMNS.split()}))
    return {q: people for q, people in counts.items() if people >= FEWEST_PEOPLE and not LONG_NUMBER.search(q)}


class Suggester:
    def __init__(
        self, index: SearchIndex, blocked: Callable[[Request], list[Json]], logged: Mapping[str, int]
    ) -> None:
        self.index, self.blocked = index, blocked
        queries = ((words_of(text), count) for text, count in logged.items() if len(text) <= MOST_CHARACTERS)
        self._logged = sorted((_key(words), -count, words) for words, count in queries if 0 < len(words) <= MOST_WORDS)
        self._most_popular = lru_cache(maxsize=REMEMBERED_PREFIXES)(self._find_most_popular)
        parts = index.parts if isinstance(index, ExternalIndex) else {name: [name] for name in NAMING_FIELDS}
        self._paths = {
            name: path for name in NAMING_FIELDS for path in parts.get(name, ())[:1] if path in index.word_fields
        }
        # Reading `_source` would take most of the time, since it holds the vector.
        self._reads_doc_values = isinstance(index, ManagedIndex) and index.recipe.format > 1
        self._read = self._paths
        if self._reads_doc_values:
            self._read = {"title": "title.whole"} | {name: index.fields[name].path for name in LIST_FIELDS}

    def suggest(self, request: Request, size: int = 8) -> list[str]:
        """Each has all its words in one product that the request may see."""
        typed = Typed(words_of(request.text[:MOST_CHARACTERS]), bool(re.search(r"[\s,-]$", request.text)))
        if len(request.text) > MOST_CHARACTERS or len(typed.words) > MOST_WORDS or size < 1:
            return []
        if request.text.strip() and not typed.words:
            return []
        found = self._suggestions(request, typed, size)
        if not found and any(map(typos_allowed, typed.words)):  # Fuzzy queries are slow, so they come second.
            found = self._suggestions(request, replace(typed, may_have_typos=True), size)
        return list(map(written, found))

    def _suggestions(self, request: Request, typed: Typed, size: int) -> list[Words]:
        words = completer(language_of(request.locale or self.index.locales[0]))
        start = _key(typed.words) + " " * (typed.is_finished and bool(typed.words))
        logged = [q for q in self._most_popular(start, CHECKED_PER_SUGGESTION * size) if words.may_end(q[-1])]
        sample = self._sample(request, typed) if typed.words else self._largest_groups(request, size)
        reply, *checks = self._ask(request, [sample, *(self._check(request, query) for query in logged)])
        if typed.words:
            named = words.complete(typed, [self._listing(hit, words) for hit in reply.get("hits", {}).get("hits", [])])
        else:
            named = _group_names(reply)
        found = list(islice(_distinct([*_matching(logged, checks), *named], words), size))
        # A rule may hide products only from certain queries, which the sample could not foresee.
        applied = self.blocked(request)
        doubtful = [
            query
            for query in found
            if query not in logged and any(c not in applied for c in self.blocked(replace(request, text=written(query))))
        ]
        kept = _matching(doubtful, self._ask(request, [self._check(request, query) for query in doubtful]))
        return [query for query in found if query in kept or query not in doubtful]

    def _find_most_popular(self, start: str, size: int) -> list[Words]:
        first, end = (bisect_left(self._logged, (key,)) for key in (start, start + "\U0010ffff"))
        return [words for *_, words in nsmallest(size, self._logged[first:end], key=lambda entry: entry[1])]

    def _visible(self, request: Request, *clauses: Json) -> Json:
        return {"bool": {"filter": [*clauses, *self.index.restrictions(request)], "must_not": self.blocked(request)}}

    def _check(self, request: Request, query: Words) -> Json:
        text = written(query)
        matching = self._visible(replace(request, text=text), self.index.having(text, request.locale))
        return {"query": matching, "size": 0, "track_total_hits": 1, "terminate_after": 1}

    def _largest_groups(self, request: Request, size: int) -> Json:
        fields = {name: self.index.fields[name] for name in ("category", "brand") if name in self._paths}
        aggregations = {
            name: {"terms": {"field": field.path, "size": CHECKED_PER_SUGGESTION * size}}
            for name, field in fields.items()
            if field.has_doc_values
        }
        return {"query": self._visible(request), "size": 0, "track_total_hits": False, "aggs": aggregations}

    def _sample(self, request: Request, typed: Typed) -> Json:
        *earlier, last = typed.words
        clauses = [self._with_word(word, typed.may_have_typos, request.locale) for word in earlier]
        whole = self._with_word(last, typed.may_have_typos, request.locale)
        if typed.is_finished:
            clauses.append(whole)
        else:
            clauses.append(_any_of([*self._beginning_with(last), *[whole] * typed.may_have_typos]))
        # The first matches would all be of one kind, where the catalogue was loaded in order.
        shuffled = {"query": self._visible(request, *clauses), "random_score": {"seed": 0, "field": "_seq_no"}}
        return {
            "query": {"function_score": shuffled | {"boost_mode": "replace"}},
            "size": SAMPLE,
            "terminate_after": SAMPLED_FROM,
            "track_total_hits": False,
            "stored_fields": "_none_" if self._reads_doc_values else [],
            "docvalue_fields" if self._reads_doc_values else "fields": list(self._read.values()),
        }

    def _with_word(self, word: str, may_have_typos: bool, locale: str) -> Json:
        paths = self._paths.values()
        if STARTS_UNSPACED.match(word):
            return _any_of(self._beginning_with(word))
        ways = [{"match": {path: {"query": word, "operator": "and"}}} for path in paths]
        return _any_of(ways)

    def _beginning_with(self, word: str) -> list[Json]:
        paths = self._paths.values()
        if STARTS_UNSPACED.match(word):
            return [{"match_phrase_prefix": {path: {"query": word, "max_expansions": MOST_EXPANSIONS}}} for path in paths]
        return [{"regexp": {path: _pattern(word) + ".*"}} for path in paths]

    def _listing(self, hit: Json, words: Completer) -> Listing:
        values = {name: tuple(hit.get("fields", {}).get(path, ())) for name, path in self._read.items()}
        title, brands, colors, categories = (values.get(name, ()) for name in NAMING_FIELDS)
        return words.listing(" | ".join(title), brands, colors, categories)

    def _ask(self, request: Request, bodies: Sequence[Json]) -> list[Json]:
        # The server keeps replies until the next change, and shoppers begin with the same few letters.
        header = {"index": self.index.target, "request_cache": True}
        subject = f"the suggestions for '{request.text}'"
        return multi_search_replies(self.index.client, [(subject, header, body) for body in bodies])


def _key(words: Words) -> str:
    return " ".join(map(plain, words))


def _matching(queries: Sequence[Words], checks: Sequence[Json]) -> list[Words]:
    return [query for query, reply in zip(queries, checks, strict=True) if reply["hits"]["total"]["value"]]


def _group_names(reply: Json) -> list[Words]:
    found = reply.get("aggregations", {})
    buckets = [bucket for name in ("category", "brand") if name in found for bucket in found[name]["buckets"]]
    return [words for bucket in buckets if (words := words_of(str(bucket["key"]).rpartition(">")[2]))]


def _distinct(queries: Sequence[Words], words: Completer) -> Iterator[Words]:
    seen = set()
    for query in queries:
        if (meaning := words.meaning(query)) not in seen:
            seen.add(meaning)
            yield query


def _any_of(clauses: Sequence[Json]) -> Json:
    return {"bool": {"should": list(clauses), "minimum_should_match": 1}}


@cache
def _accented() -> Mapping[str, str]:
    letters: defaultdict[str, str] = defaultdict(str)
    for letter in map(chr, (*range(0xDF, 0x180), *range(0x1EA0, 0x1EFA))):
        letters[plain(letter)] += letter * letter.islower()
    return dict(letters)


def _pattern(word: str) -> str:
    """Matches the word with any accents. Every character is a literal."""
    return "".join(f"[\\{c}{_accented().get(c, '')}]" if not c.isalnum() else f"[{c}{_accented().get(c, '')}]" for c in plain(word))
