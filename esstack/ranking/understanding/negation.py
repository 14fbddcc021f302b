"""Acts on a negation: a brand or other value of a field is filtered out, and anything else is marked for `rescore`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from esstack.core import LIST_FIELDS, Request
from esstack.core.annotations import Negation
from esstack.index.fields import Field, filter_clauses
from esstack.index.requests import all_of, none_of
from esstack.index.search_index import SearchIndex
from esstack.index.vocabulary import Vocabulary
from esstack.ranking.understanding.base import QueryRewriter
from esstack.ranking.understanding.negated_words import WORD, find_negation, negated_phrases, negations_in

MOST_PHRASES, TITLES_READ = 4, 10
RAREST_USE = 0.25
"""Of the field that has the value most often. One belt in the color Leather does not make leather a color."""


class Negations(QueryRewriter):
    name = "negation"

    def __init__(self, index: SearchIndex, *, filters: bool, lowers: bool) -> None:
        """It `lowers` products where a later stage acts on the mark."""
        super().__init__(index.key, filters, lowers)
        self.index, self._lowers = index, lowers
        names = (*LIST_FIELDS, *index.searched_attributes) if filters else ()
        self._fields = [name for name in names if _holds_values(index.fields.get(name))]

    def understand(self, request: Request) -> Request:
        negation, vocabulary = find_negation(request.text), Vocabulary(self.index, request)
        if not negation or _is_part_of_a_name(vocabulary, negation):
            return request
        phrases = negated_phrases(request.text)[:MOST_PHRASES]
        values = [pair for phrase in phrases for pair in self._values(vocabulary, phrase)]
        filters = [f"{field}!={value}" for field, value in values]
        notes = [f"Filtered by {' and '.join(filters)}."] * bool(filters)
        notes += [f"Products with {' or '.join(negation.unwanted)} come later."] * (
            self._lowers and not filters
        )
        # Retrieval does better with the whole text, unless that would lead it to the very brand.
        negation = replace(negation, brands=tuple(value for field, value in values if field == "brand"))
        text = negation.wanted if set(phrases) <= set(negation.brands) else request.text
        return self.changed(request, " ".join(notes), negation, text=text, scope=(*request.scope, *filters))

    def _values(self, vocabulary: Vocabulary, phrase: str) -> Iterator[tuple[str, str]]:
        """The fields that have the phrase as a value, or else the longest beginning of it."""
        if vocabulary.request.candidates is not None:
            return
        beginnings = [phrase[: word.end()] for word in re.finditer(WORD, phrase)]
        pairs = [(field, value) for value in reversed(beginnings) for field in self._fields]
        clauses = [all_of(filter_clauses([f"{field}={value}"], self.index.fields)) for field, value in pairs]
        held = {pair: count for pair, count in zip(pairs, vocabulary.count(clauses), strict=True) if count}
        longest = {pair: count for pair, count in held.items() if pair[1] == next(iter(held))[1]}
        usual = [pair for pair, count in longest.items() if count >= RAREST_USE * max(longest.values())]
        # A tag "black" would rule out a product that also comes in red.
        yield from [pair for pair in usual if pair[0] in LIST_FIELDS] or usual


def _holds_values(field: Field | None) -> bool:
    return field is not None and field.kind == "keyword" and field.searchable and not field.analysed


def _is_part_of_a_name(vocabulary: Vocabulary, negation: Negation) -> bool:
    """As in "dr no dvd" and "no country for old men", where the catalogue has such titles."""
    first, *_ = negations_in(vocabulary.request.text)
    before, (negator, *_) = re.findall(WORD, first.string[: first.start()])[-1:], re.findall(WORD, first[0])
    named = all_of([vocabulary.in_any_form(negation.wanted), vocabulary.phrase(first[0], in_title=True)])
    ruled_out = all_of(
        [vocabulary.in_any_form(f"{negation.wanted} {negation.unwanted[0]}"), none_of([named])]
    )
    leading = vocabulary.phrase(" ".join([*before, negator]), in_title=True)
    is_named, has_others, may_end = vocabulary.count([named, ruled_out, leading], 1)
    if is_named and not has_others:
        return True
    # In "Dr. No (DVD)" nothing follows that it could negate.
    ending = re.compile(rf"\b{''.join(before)}\W+{negator}(?:\s*$|\s*[(\[,:|]|\s[-–—])", re.IGNORECASE)
    products = vocabulary.sample(leading, (), TITLES_READ) if before and may_end else []
    return any(ending.search(product.title) for product in products)
