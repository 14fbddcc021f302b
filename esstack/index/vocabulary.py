"""Asks an index about the words that its products use."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from esstack.core import Product, Request
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, phrase_match, within_limit
from esstack.index.search_index import SearchIndex

SUGGESTIONS = 8
Signs = Sequence[tuple[Json, float]]
"""Clauses that a product may meet too, each with what it adds to the product's fit."""


@dataclass(frozen=True)
class Presence:
    products: int
    fit: float
    """The best that one of those products has."""


@dataclass(frozen=True)
class Vocabulary:
    """Of the request's whole locale: a word that a filter hides is still spelt right."""

    index: SearchIndex
    request: Request

    @property
    def language(self) -> str:
        return self.index.language(self.request.locale)

    def having(self, text: str) -> Json:
        """As written, where `SearchIndex.having` takes any form."""
        fields = self.index.word_fields
        text = within_limit(text, fields)
        return {"multi_match": {"query": text, "fields": fields, "type": "cross_fields", "operator": "and"}}

    def phrase(self, text: str, *, in_title: bool = False) -> Json:
        return phrase_match(text, self.index.word_fields[: 1 if in_title else None])

    def in_any_form(self, text: str, fields: Collection[str] = ("all",)) -> Json:
        return self.index.having(text, self.request.locale, fields)

    def named(self, phrase: str) -> Json:
        return phrase_match(phrase, list(self.index.name_fields.values()))

    def beginning_with(self, start: str) -> Json:
        if " " not in start:
            return self.index.with_beginning(start, self.request.locale)
        return {"multi_match": self.named(start)["multi_match"] | {"type": "phrase_prefix"}}

    def count(self, clauses: Sequence[Json], most: int | bool = True) -> list[int]:
        """The products that meet each clause, counted no further than `most`."""
        bodies = [{"query": self._within(clause), "track_total_hits": most} for clause in clauses]
        return [reply["hits"]["total"]["value"] for reply in self._ask(bodies)]

    def median(self, field: str, clause: Json) -> float | None:
        aggregation = {"median": {"percentiles": {"field": field, "percents": [50], "keyed": False}}}
        (reply,) = self._ask([{"query": self._within(clause), "aggs": aggregation}])
        median: float | None = reply["aggregations"]["median"]["values"][0]["value"]
        return median

    def sample(self, clause: Json, signs: Signs, size: int, least_fit: float = 0) -> list[Product]:
        """Those that fit best."""
        body = {"query": self._within(clause, signs), "min_score": least_fit}
        (found,) = self.index.search([(self.request, body, size)])
        return list(self.index.fetch([(self.request.unfiltered, list(found))])[0].values())

    def presence(self, candidates: Sequence[tuple[Json, Signs]]) -> list[Presence]:
        options = {"size": 1, "track_total_hits": True, "stored_fields": "_none_"}
        bodies = [{"query": self._within(clause, signs), **options} for clause, signs in candidates]
        return [
            Presence(hits["total"]["value"], max((hit["_score"] for hit in hits.get("hits", [])), default=0))
            for hits in (reply["hits"] for reply in self._ask(bodies))
        ]

    def near(self, words: Sequence[str], edits: Sequence[int]) -> list[set[str]]:
        """The indexed terms within so many edits of each word."""
        options = {"suggest_mode": "always", "prefix_length": 0, "min_word_length": 2, "max_term_freq": 0.99}
        suggesters = {
            f"{number} {field}": {
                "text": word,
                "term": {"field": field, "max_edits": most, "size": SUGGESTIONS, **options},
            }
            for number, (word, most) in enumerate(zip(words, edits, strict=True))
            for field in self.index.word_fields
        }
        (reply,) = self._ask([{"suggest": suggesters}]) if words else [{}]
        found: list[set[str]] = [set() for _ in words]
        for key, entries in reply.get("suggest", {}).items():
            found[int(key.split()[0])].update(o["text"] for entry in entries for o in entry["options"])
        return found

    def _within(self, clause: Json, signs: Signs = ()) -> Json:
        scores = [{"constant_score": {"filter": sign, "boost": boost}} for sign, boost in signs]
        return {
            "bool": {"filter": [clause, *self.index.restrictions(self.request.unfiltered)], "should": scores}
        }

    def _ask(self, bodies: Sequence[Json]) -> list[Json]:
        subject = f"the words of '{self.request.text[:200]}'"
        header = {"index": self.index.target}
        return multi_search_replies(self.index.client, [(subject, header, {"size": 0} | b) for b in bodies])
