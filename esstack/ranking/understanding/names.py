"""Recognises the catalogue's brands and categories in a query, and prefers their products."""

from functools import cached_property

from esstack.core import Request
from esstack.core.annotations import PreferredValue
from esstack.core.languages import language_of
from esstack.index.reading import multi_search_replies
from esstack.index.search_index import SearchIndex
from esstack.index.words.analysis import python_analyzer
from esstack.ranking.understanding.base import QueryRewriter

MOST_NAMES = 20_000
LONGEST_NAME_WORDS = 4


class Names(QueryRewriter):
    name = "names"

    def __init__(self, index: SearchIndex) -> None:
        super().__init__(index.key)
        self.index = index
        self._terms = python_analyzer(language_of(index.locales[0]))

    @cached_property
    def _known(self) -> dict[str, list[tuple[str, str]]]:
        """By their stems, the (field, name) pairs that most products have."""
        fields = {name: self.index.fields.get(name) for name in ("brand", "category")}
        counted = {
            name: {"terms": {"field": field.path, "size": MOST_NAMES}}
            for name, field in fields.items()
            if field and field.has_doc_values
        }
        search = "to list brands and categories", {"index": self.index.target}, {"size": 0, "aggs": counted}
        (reply,) = multi_search_replies(self.index.client, [search])
        known: dict[str, list[tuple[str, str]]] = {}
        for field, found in reply.get("aggregations", {}).items():
            for bucket in found["buckets"]:
                known.setdefault(self._terms(str(bucket["key"])), []).append((field, str(bucket["key"])))
        return known

    def understand(self, request: Request) -> Request:
        terms, found, at = self._terms(request.text).split(), [], 0
        while at < len(terms):
            lengths = range(min(LONGEST_NAME_WORDS, len(terms) - at), 0, -1)
            length = next((n for n in lengths if " ".join(terms[at : at + n]) in self._known), 0)
            found += self._known[" ".join(terms[at : at + length])] if length else []
            at += max(length, 1)
        if not found:
            return request
        note = ", ".join(f"the {field} {name}" for field, name in found)
        return self.changed(request, f"Preferred {note}.", *(PreferredValue(*pair) for pair in found))
