"""Query suggestions for a search box: what many people searched for, then what the matching products are called."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from heapq import nsmallest
from itertools import islice

from esstack.core import LIST_FIELDS, Request, check_query
from esstack.core.errors import UsageError
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, all_of, any_of, none_of
from esstack.index.search_index import SearchIndex
from esstack.index.words.subjects import subject_of
from esstack.ranking.storefront.suggested_phrases import (
    Words,
    completer,
    plain,
    typed_words,
    words_of,
    written,
)

MOST_SUGGESTIONS = 50
MOST_WORDS, MOST_CHARACTERS = 8, 80
SAMPLE, SAMPLED_FROM = 60, 5000
"""So many products are read, drawn at random from at most so many matches on each shard."""
LOGGED_PER_SUGGESTION = 2
REMEMBERED_PREFIXES = 10_000


class Suggester:
    def __init__(
        self, index: SearchIndex, blocked: Callable[[Request], list[Json]], logged: Mapping[str, int]
    ) -> None:
        """`blocked` gives clauses for the products that a search does not show. `logged` counts people by query."""
        self.index, self.blocked = index, blocked
        self._paths = index.name_doc_values or index.name_fields
        queries = ((words_of(text), count) for text, count in logged.items() if len(text) <= MOST_CHARACTERS)
        self._logged = sorted(
            (_key(words), -count, words) for words, count in queries if 0 < len(words) <= MOST_WORDS
        )
        self._most_popular = lru_cache(maxsize=REMEMBERED_PREFIXES)(self._find_most_popular)

    def warm_up(self) -> None:
        completer(self.index.language())

    def suggest(self, request: Request, size: int = 8) -> list[str]:
        """Each has all of its words in one product that the request may see."""
        if not 1 <= size <= MOST_SUGGESTIONS:
            raise UsageError(f"top must be from 1 to {MOST_SUGGESTIONS}, not {size}.")
        if request.text.strip():
            check_query(request.text)
        typed = typed_words(request.text) if len(request.text) <= MOST_CHARACTERS else ()
        if not 0 < len(typed) <= MOST_WORDS:
            return []
        head, start, words = typed[:-1], typed[-1], completer(self.index.language(request.locale))
        popular = self._most_popular(_key(typed), LOGGED_PER_SUGGESTION * size)
        logged = [query for query in popular if words.may_end(query[-1])]
        sample, *checks = self._ask(
            request, [self._sample(request, head, start), *self._checks(request, logged)]
        )
        logged = _matching(logged, checks)
        listings = [words.listing(*self._names(hit)) for hit in sample.get("hits", {}).get("hits", [])]
        found = list(islice(words.distinct([*logged, *words.complete(head, start, listings)]), size))
        doubtful = [query for query in found if query not in logged and not self._is_certain(request, query)]
        confirmed = _matching(doubtful, self._ask(request, self._checks(request, doubtful)))
        return [written(query) for query in found if query in confirmed or query not in doubtful]

    def _find_most_popular(self, start: str, size: int) -> list[Words]:
        first, end = (bisect_left(self._logged, (key,)) for key in (start, start + "\U0010ffff"))
        return [words for *_, words in nsmallest(size, self._logged[first:end], key=lambda entry: entry[1])]

    def _is_certain(self, request: Request, query: Words) -> bool:
        """Whether the product that it came from must match it. A number may take the next word for its unit."""
        is_plain = self.index.has_word_forms and not any(word[0].isdigit() for word in query)
        return is_plain and not self._is_narrowed(replace(request, text=written(query)))

    def _is_narrowed(self, request: Request) -> bool:
        return bool(request.filters or request.scope or self.blocked(request))

    def _visible(self, request: Request, *clauses: Json) -> Json:
        return all_of([*clauses, *self.index.restrictions(request), none_of(self.blocked(request))])

    def _checks(self, request: Request, queries: Sequence[Words]) -> list[Json]:
        searches = (replace(request, text=written(query)) for query in queries)
        any_one = {"size": 0, "track_total_hits": 1, "terminate_after": 1}
        return [{"query": self._matches(search)} | any_one for search in searches]

    def _matches(self, search: Request) -> Json:
        index, locale = self.index, search.locale
        clauses = [index.having(search.text, locale)]
        if self._is_narrowed(search) and (subject := subject_of(search.text, index.language(locale))):
            # "samsung phone" matches no cases if the shop has phones, even where a filter leaves only cases.
            clauses += [
                index.with_word(subject, locale, ["names"]),
                none_of([index.made_for(subject, locale)]),
            ]
        return self._visible(search, *clauses)

    def _sample(self, request: Request, head: Words, start: str) -> Json:
        index, locale, earlier = self.index, request.locale, written(head)
        if not index.words_of(earlier, locale):  # Stop words narrow nothing, except as written: "the no".
            start = f"{earlier} {start}".strip()
        begun = [index.with_beginning(start, locale)] if start else []
        with_head = [index.having(earlier, locale, ["names"])]
        if head and start and (category := index.name_fields.get("category")):
            # For "iphone ch", a charger need only mention the iPhone.
            with_head.append(
                all_of([index.having(earlier, locale), {"match_bool_prefix": {category: start}}])
            )
        query = self._visible(replace(request, text=""), any_of(with_head), *begun)
        # The first matches would all be of one kind, where the catalogue was loaded in order.
        shuffled = {"query": query, "random_score": {"seed": 0, "field": "_seq_no"}, "boost_mode": "replace"}
        return {
            "query": {"function_score": shuffled},
            "size": SAMPLE,
            "terminate_after": SAMPLED_FROM,
            "track_total_hits": False,
            "stored_fields": "_none_" if index.name_doc_values else [],
            "docvalue_fields" if index.name_doc_values else "fields": list(self._paths.values()),
        }

    def _names(self, hit: Json) -> list[Words]:
        return [
            tuple(map(str, hit.get("fields", {}).get(self._paths.get(name), ())))
            for name in ("title", *LIST_FIELDS)
        ]

    def _ask(self, request: Request, bodies: Sequence[Json]) -> list[Json]:
        # The server keeps replies until the next change, and shoppers begin with the same few letters.
        header = {"index": self.index.target, "request_cache": True}
        subject = f"the suggestions for '{request.text}'"
        return multi_search_replies(self.index.client, [(subject, header, body) for body in bodies])


def _key(words: Words) -> str:
    return " ".join(map(plain, words))


def _matching(queries: Sequence[Words], checks: Sequence[Json]) -> list[Words]:
    return [query for query, reply in zip(queries, checks, strict=True) if reply["hits"]["total"]["value"]]
