"""What the index says for and against each retrieved product being a match."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import and_

from esstack.core import Request
from esstack.core.annotations import Negation, Synonym
from esstack.index.conditions import Condition
from esstack.index.requests import Json, all_of, any_of, none_of
from esstack.index.search_index import SearchIndex
from esstack.index.words.subjects import subject_of
from esstack.index.words.word_forms import QueryWord
from esstack.ranking.understanding.negated_words import wanted_words

MOST_WORDS_APART = 12
"""Of a longer query it is only asked whether a product has all the words."""
MOST_WORDS_IN_WORDINGS = 40
"""Each word takes a few of the 1,024 clauses that a request may have."""
SHARE_AS_VALUE, FEWEST_AS_VALUE = 0.75, 3
SHARE_IF_CATEGORISED = 0.4

Topic = tuple[str, str]
"""A field of `MatchEvidence`, and the word if it has one for each."""


@dataclass(frozen=True)
class MatchEvidence:
    named: Condition
    """Its title, brand, category or tags have the query's subject."""
    of_the_kind: Condition
    made_for: Condition
    has_category: Condition
    ruled_out: Condition
    """It is named by a brand that the query negates."""
    other_wording: Condition
    """It has all the words of a synonym, or of a long query."""
    words: Mapping[str, Condition]
    in_names: Mapping[str, Condition]
    as_value: Mapping[str, Condition]
    """It has the word in its brand, color, tags or options."""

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
            whole("ruled_out"),
            whole("other_wording"),
            by_word("words"),
            by_word("in_names"),
            by_word("as_value"),
        )

    @cached_property
    def all_words(self) -> Condition:
        return self.with_all_words()

    def with_all_words(self, besides: Sequence[Condition] = ()) -> Condition:
        if not self.words:
            return self.other_wording
        return self.other_wording | reduce(and_, [*self.words.values(), *besides])

    def names_more_than_accessories(self, found: Set[str], retrieved: Collection[str]) -> bool:
        """Only where there are categories: a title that is a list of keywords says "for" of much else."""
        return self.is_categorised(retrieved) and bool(self.named.ids.intersection(found) - self.made_for.ids)

    def is_categorised(self, ids: Collection[str]) -> bool:
        return 2 * len(self.has_category.ids.intersection(ids)) > len(ids)

    def specifics(self, found: Set[str], retrieved: Collection[str]) -> list[Condition]:
        """What no other word can stand for: the query's numbers, and its brand, color or other value of a field.

        A description mentions many colors and brands, so those count only in a product's names.
        """

        def is_value(text: str) -> bool:
            as_value, named = self.as_value[text].ids, self.in_names[text].ids
            if self.is_categorised(retrieved):
                return (
                    bool(named & found)
                    and len(as_value.intersection(retrieved))
                    >= SHARE_IF_CATEGORISED * len(named.intersection(retrieved))
                    > 0
                )
            return len(as_value & found) >= max(SHARE_AS_VALUE * len(named & found), FEWEST_AS_VALUE)

        numbers = [word for text, word in self.words.items() if any(map(str.isdigit, text))]
        return numbers + [named for text, named in self.in_names.items() if is_value(text)]


def evidence_clauses(index: SearchIndex, request: Request, fields: Collection[str]) -> dict[Topic, Json]:
    """`fields` are where the words may be."""
    locale, clauses = request.locale, dict[Topic, Json]()
    text, *others = (wanted_words(wording, request) for wording in (request.text, *request.find_all(Synonym)))
    words: Sequence[QueryWord] = index.words_of(text, locale) or [QueryWord(text, ())]
    if len(words) > MOST_WORDS_APART:
        words, others = [], [text, *others]
    clauses["other_wording", ""] = any_of(
        [index.having(o, locale, fields) for o in _usable(others, index, locale)]
    )
    if index.kind == "products" and (subject := subject_of(text, index.language(locale))):
        clauses["named", ""] = index.with_word(subject, locale, ["names"])
        clauses["of_the_kind", ""] = index.of_kind(subject, locale)
        # "case iphone" asks for cases, which are made for an iPhone.
        other_kinds = [index.of_kind(word, locale) for word in words if word.terms != subject.terms]
        clauses["made_for", ""] = all_of([index.made_for(subject, locale), none_of(other_kinds)])
    if category := index.fields.get("category"):
        clauses["has_category", ""] = {"exists": {"field": category.path}}
    if (negation := request.find(Negation)) and negation.brands:
        clauses["ruled_out", ""] = any_of(
            [index.having(brand, locale, ["names"]) for brand in negation.brands]
        )
    for word in words:
        clauses["words", word.text] = index.with_word(word, locale, fields)
        clauses["in_names", word.text] = index.with_word(word, locale, ["names"])
        clauses["as_value", word.text] = index.with_word(word, locale, ["values"])
    return clauses


def _usable(wordings: Sequence[str], index: SearchIndex, locale: str) -> Iterator[str]:
    """One that is only stop words would match everything."""
    room = MOST_WORDS_IN_WORDINGS
    for wording in wordings:
        if 0 < (words := len(index.words_of(wording, locale))) <= room:
            room -= words
            yield wording
