"""Asks an index about the words that its products use."""

from collections.abc import Sequence
from dataclasses import dataclass

from esstack.core import Request
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, phrase_match, within_limit
from esstack.index.search_index import SearchIndex

SUGGESTIONS = 8


@dataclass(frozen=True)
class Presence:
    products: int
    fit: float
    """The best sum of boosts that one of those products earns."""


@dataclass(frozen=True)
class Vocabulary:
    """Of the request's whole locale: a word that a filter hides is still spelt right."""

    index: SearchIndex
    request: Request

    def having(self, text: str) -> Json:
        """As written, where `SearchIndex.having` takes any form."""
        fields = self.index.word_fields
        text = within_limit(text, fields)
        return {"multi_match": {"query": text, "fields": fields, "type": "cross_fields", "operator": "and"}}

    def phrase(self, text: str, *, in_title: bool = False) -> Json:
        return phrase_match(text, self.index.word_fields[: 1 if in_title else None])

    def count(self, texts: Sequence[str], most: int) -> list[int]:
        """Products that have all the words of each text, counted no further than `most`."""
        bodies = [{"query": self._within(self.having(text)), "track_total_hits": most} for text in texts]
        return [reply["hits"]["total"]["value"] for reply in self._ask(bodies)]

    def presence(self, candidates: Sequence[tuple[str, Sequence[tuple[Json, float]]]]) -> list[Presence]:
        """For each word or phrase, with (clause, boost) pairs that its products may match too."""
        bodies = []
        for text, signs in candidates:
            query = self._within(self.phrase(text))
            query["bool"]["should"] = [
                {"constant_score": {"filter": f, "boost": boost}} for f, boost in signs
            ]
            bodies.append({"query": query, "size": 1, "track_total_hits": True, "stored_fields": "_none_"})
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
        (reply,) = self._ask([{"suggest": suggesters}])
        found: list[set[str]] = [set() for _ in words]
        for key, entries in reply.get("suggest", {}).items():
            found[int(key.split()[0])].update(o["text"] for entry in entries for o in entry["options"])
        return found

    def _within(self, clause: Json) -> Json:
        return {"bool": {"filter": [clause, *self.index.restrictions(Request("", self.request.locale))]}}

    def _ask(self, bodies: Sequence[Json]) -> list[Json]:
        subject = f"the words of '{self.request.text[:200]}'"
        header = {"index": self.index.target}
        return multi_search_replies(self.index.client, [(subject, header, {"size": 0} | b) for b in bodies])
