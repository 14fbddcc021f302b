"""Query suggestions for a search box: what many people searched for, then what the matching products are called."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from heapq import nsmallest

from esstack.core import LIST_FIELDS, Request, check_query
from esstack.core.errors import UsageError
from esstack.index.analysis import STARTS_UNSPACED
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, any_of
from esstack.index.search_index import SearchIndex
from esstack.ranking.completions import (
    REMEMBERED,
    Completer,
    Listing,
    Words,
    completer,
    plain,
    words_of,
    written,
)

MOST_SUGGESTIONS = 50
MOST_WORDS, MOST_CHARACTERS = 8, 80
SAMPLE, SAMPLED_FROM = 60, 10_000
"""So many products are read, drawn at random from at most so many matches on each shard."""
CHECKED_PER_SUGGESTION = 2
SHORTEST_STEM, LONGEST_ENDING = 4, 3
FINISHED = re.compile(r"(?:^|[\s,])$")


class Suggester:
    def __init__(
        self, index: SearchIndex, blocked: Callable[[Request], list[Json]], logged: Mapping[str, int]
    ) -> None:
        """`blocked` gives clauses for the products that a search does not show. `logged` counts people by query."""
        self.index, self.blocked = index, blocked
        self._searched, self._read = index.name_fields, index.name_doc_values or index.name_fields
        queries = ((words_of(text), count) for text, count in logged.items() if len(text) <= MOST_CHARACTERS)
        self._logged = sorted(
            (_key(words), -count, words) for words, count in queries if 0 < len(words) <= MOST_WORDS
        )
        self._most_popular = lru_cache(maxsize=REMEMBERED)(self._find_most_popular)

    def suggest(self, request: Request, size: int = 8) -> list[str]:
        """Each has all of its words in one product that the request may see."""
        if not 1 <= size <= MOST_SUGGESTIONS:
            raise UsageError(f"top must be from 1 to {MOST_SUGGESTIONS}, not {size}.")
        if request.text.strip():
            check_query(request.text)
        typed = words_of(request.text)
        if (
            len(request.text) > MOST_CHARACTERS
            or len(typed) > MOST_WORDS
            or (request.text.strip() and not typed)
        ):
            return []
        if FINISHED.search(request.text):
            typed += ("",)
        elif request.text.endswith("&"):
            typed = (*typed[:-1], f"{typed[-1]}&")
        elif request.text.endswith("-"):
            typed = (*typed[:-1], f"{typed[-1]}-", "")
        head, start, words = typed[:-1], typed[-1], completer(self.index.language(request.locale))
        logged = [
            q for q in self._most_popular(_key(typed), CHECKED_PER_SUGGESTION * size) if words.may_end(q[-1])
        ]
        sample, *checks = self._ask(
            request, [self._sample(request, head, start), *self._checks(request, logged)]
        )
        logged = _matching(logged, checks)
        listings = [self._listing(hit, words) for hit in sample.get("hits", {}).get("hits", [])]
        found = words.distinct([*logged, *words.complete(head, start, listings)][: 4 * size])
        found = found[:size]
        doubtful = [query for query in found if query not in logged and not self._is_certain(request, query)]
        confirmed = _matching(doubtful, self._ask(request, self._checks(request, doubtful)))
        return [written(query) for query in found if query in confirmed or query not in doubtful]

    def _find_most_popular(self, start: str, size: int) -> list[Words]:
        first, end = (bisect_left(self._logged, (key,)) for key in (start, start + "\U0010ffff"))
        return [words for *_, words in nsmallest(size, self._logged[first:end], key=lambda entry: entry[1])]

    def _is_certain(self, request: Request, query: Words) -> bool:
        """Whether the product that it came from must match it. A number may be read with the next word as its unit."""
        has_number = any(word[0].isdigit() for word in query)
        same_blocks = self.blocked(replace(request, text=written(query))) == self.blocked(
            replace(request, text="")
        )
        return self.index.keeps_words_whole and same_blocks and not has_number

    def _visible(self, request: Request, text: str, clauses: Sequence[Json]) -> Json:
        blocked = self.blocked(replace(request, text=text))
        return {"bool": {"filter": [*clauses, *self.index.restrictions(request)], "must_not": blocked}}

    def _checks(self, request: Request, queries: Sequence[Words]) -> list[Json]:
        return [
            {
                "query": self._visible(request, text, [self.index.having(text, request.locale)]),
                "size": 0,
                "track_total_hits": 1,
                "terminate_after": 1,
            }
            for text in map(written, queries)
        ]

    def _sample(self, request: Request, head: Words, start: str) -> Json:
        index = self.index
        clauses = [index.having(written(head), request.locale)] if head else []
        if start:
            clauses.append(any_of([self._beginning_with(start, path) for path in self._searched.values()]))
        query = self._visible(request, "", clauses)
        if head:  # Those that only mention the words come last, as a charger does that fits an iPhone.
            named = index.having(written(head), request.locale, ["names"])
            query["bool"]["should"] = {"constant_score": {"filter": named}}
        # The first matches would all be of one kind, where the catalogue was loaded in order.
        shuffled = {
            "query": self._visible(request, "", clauses),
            "random_score": {"seed": 0, "field": "_seq_no"},
        }
        return {
            "query": {"function_score": shuffled | {"boost_mode": "replace"}},
            "size": SAMPLE,
            "terminate_after": SAMPLED_FROM,
            "track_total_hits": False,
            "stored_fields": "_none_" if index.name_doc_values else [],
            "docvalue_fields" if index.name_doc_values else "fields": list(self._read.values()),
        }

    def _beginning_with(self, start: str, path: str) -> Json:
        if STARTS_UNSPACED.match(start) or not plain(start).isalnum():  # The field's analyzer may split it.
            return {"match_bool_prefix": {path: {"query": start, "operator": "and"}}}
        letters = [f"[{letter}{_accented().get(letter, '')}]" for letter in plain(start)]
        # Someone's own analyzer may have cut "charging" to "charg", and made "batteri" of "battery".
        kept = (
            len(letters)
            if self.index.keeps_words_whole
            else max(SHORTEST_STEM, len(letters) - LONGEST_ENDING)
        )
        return {"regexp": {path: "['’]?".join(letters[:kept]) + ".*"}}

    def _listing(self, hit: Json, words: Completer) -> Listing:
        names = {name: hit.get("fields", {}).get(path, ()) for name, path in self._read.items()}
        return words.listing(
            " | ".join(names.get("title", ())), *(tuple(names.get(name, ())) for name in LIST_FIELDS)
        )

    def _ask(self, request: Request, bodies: Sequence[Json]) -> list[Json]:
        # The server keeps replies until the next change, and shoppers begin with the same few letters.
        header = {"index": self.index.target, "request_cache": True}
        subject = f"the suggestions for '{request.text}'"
        return multi_search_replies(self.index.client, [(subject, header, body) for body in bodies])


def _key(words: Words) -> str:
    return " ".join(map(plain, words))


def _matching(queries: Sequence[Words], checks: Sequence[Json]) -> list[Words]:
    return [query for query, reply in zip(queries, checks, strict=True) if reply["hits"]["total"]["value"]]


@cache
def _accented() -> Mapping[str, str]:
    letters: defaultdict[str, str] = defaultdict(str)
    for letter in map(chr, (*range(0xDF, 0x180), *range(0x1EA0, 0x1EFA))):
        letters[plain(letter)] += letter * letter.islower()
    return dict(letters)
