"""What the index says for and against each retrieved product being a match."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import reduce
from operator import and_

from esstack.core import Request
from esstack.core.annotations import Synonym
from esstack.index.conditions import Condition
from esstack.index.requests import Json, any_of
from esstack.index.search_index import SearchIndex
from esstack.index.subjects import subject_of
from esstack.index.word_forms import QueryWord
from esstack.ranking.understanding.negated_words import wanted_words

MOST_WORDS_APART = 12
"""Of a longer query it is only asked whether a product has all the words."""
SHARE_AS_VALUE, FEWEST_AS_VALUE = 0.75, 3

Topic = tuple[str, str]
"""A field of `MatchEvidence`, and the word if it has one for each."""


@dataclass(frozen=True)
class MatchEvidence:
    named: Condition
    """Its title, brand, category or tags have the query's subject."""
    of_the_kind: Condition
    made_for: Condition
    has_category: Condition
    other_wording: Condition
    """It has all the words of a synonym, or of a long query."""
    words: Mapping[str, Condition]
    in_names: Mapping[str, Condition]
    as_value: Mapping[str, Condition]
    """It has the word in its brand or color."""

    @classmethod
    def of(cls, found: Mapping[Topic, Condition]) -> "MatchEvidence":
        def whole(name: str) -> Condition:
            return found.get((name, ""), Condition())

        def by_word(name: str) -> dict[str, Condition]:
            return {word: condition for (field, word), condition in found.items() if field == name}

        return cls(
            whole("named"),
            whole("of_the_kind"),
            whole("made_for"),
            whole("has_category"),
            whole("other_wording"),
            by_word("words"),
            by_word("in_names"),
            by_word("as_value"),
        )

    @property
    def all_words(self) -> Condition:
        return self.other_wording | reduce(and_, self.words.values()) if self.words else self.other_wording

    def is_categorised(self, ids: Collection[str]) -> bool:
        return 2 * len(self.has_category.ids.intersection(ids)) > len(ids)

    def specifics(self, found: Set[str]) -> list[Condition]:
        """What no other word can stand for: the query's numbers, and its brand or color.

        A description mentions many colors and brands, so those count only in a product's names.
        """
        numbers = [word for text, word in self.words.items() if any(map(str.isdigit, text))]
        return numbers + [
            named
            for text, named in self.in_names.items()
            if len(self.as_value[text].ids & found)
            >= max(SHARE_AS_VALUE * len(named.ids & found), FEWEST_AS_VALUE)
        ]


def evidence_clauses(index: SearchIndex, request: Request, fields: Collection[str]) -> dict[Topic, Json]:
    """`fields` are where the words may be."""
    locale, clauses = request.locale, dict[Topic, Json]()
    text, *others = (wanted_words(wording, request) for wording in (request.text, *request.find_all(Synonym)))
    words: Sequence[QueryWord] = index.words_of(text, locale) or [QueryWord(text, ())]
    if len(words) > MOST_WORDS_APART:
        words, others = [], [text, *others]
    clauses["other_wording", ""] = any_of([index.having(other, locale, fields) for other in others])
    if index.kind == "products" and (subject := subject_of(text, index.language(locale))):
        clauses["named", ""] = index.with_word(subject, locale, ["names"])
        clauses["of_the_kind", ""] = index.of_kind(subject, locale)
        clauses["made_for", ""] = index.made_for(subject, locale)
    if category := index.fields.get("category"):
        clauses["has_category", ""] = {"exists": {"field": category.path}}
    for word in words:
        clauses["words", word.text] = index.with_word(word, locale, fields)
        clauses["in_names", word.text] = index.with_word(word, locale, ["names"])
        clauses["as_value", word.text] = index.as_value(word, locale)
    return clauses
