"""Queries on the fields that hold a managed index's search terms."""

from collections.abc import Collection, Mapping

from esstack.core import TEXT_FIELDS
from esstack.core.languages import language_of
from esstack.index.record import IndexConfig
from esstack.index.requests import Json, any_of, multi_match, word_match
from esstack.index.terms import NAMING_FIELDS, VALUE_FIELDS, term_path
from esstack.index.words.analysis import needs_original_text
from esstack.index.words.subjects import subject_of
from esstack.index.words.word_forms import QueryWord, word_forms

# A word's other spelling is rarer than its usual one, which BM25 would reward.
SPLIT_WEIGHT, JOINED_WEIGHT = 0.5, 0.25
CODE_SCORE, KIND_SCORE = 8.0, 4.0
"""About what a rare word earns, and a common one."""
LONGEST_QUERY_WITH_FORMS = 30


class TermQueries:
    def __init__(self, recipe: IndexConfig, locale: str) -> None:
        self._recipe, self._locale, self._language = recipe, locale, language_of(locale)

    def scoring(self, text: str, weights: Mapping[str, float]) -> Json:
        """BM25, summed over the fields."""
        recipe, language = self._recipe, self._language
        if recipe.analysis != "whitespace" and needs_original_text(text, language):
            return multi_match(text, TEXT_FIELDS)
        fields = [f"{term_path(name, language)}^{weight}" for name, weight in weights.items()]
        if not recipe.has_word_forms:
            return multi_match(recipe.terms(text, self._locale), fields)
        words = word_forms(language).of_query(text)
        terms = " ".join(term for word in words for term in word.terms)
        clauses = [multi_match(terms, fields)]
        if len(words) <= LONGEST_QUERY_WITH_FORMS and not weights.keys().isdisjoint({"all", "title"}):
            if joined := dict.fromkeys(term for word in words for term in word.joined):
                clauses.append(
                    {"bool": {"must": multi_match(" ".join(joined), fields), "boost": JOINED_WEIGHT}}
                )
            clauses.append(multi_match(terms, [f"terms.{language}.joined^{SPLIT_WEIGHT}"]))
            clauses += [
                {"constant_score": {"filter": self.with_code(code), "boost": CODE_SCORE}}
                for code in dict.fromkeys(word.code for word in words if word.code)
            ]
            if recipe.kind == "products" and (subject := subject_of(text, language)):
                clauses.append({"constant_score": {"filter": self.of_kind(subject), "boost": KIND_SCORE}})
        return any_of(clauses)

    def with_word(self, word: QueryWord, fields: Collection[str]) -> Json:
        recipe, language = self._recipe, self._language
        groups = {"names": NAMING_FIELDS, "values": VALUE_FIELDS}
        names = dict.fromkeys(
            name
            for field in fields
            for name in ((*groups[field], *recipe.searched_attributes) if field in groups else [field])
        )
        if "all" in names:
            names = {name: None for name in names if name not in (*TEXT_FIELDS, *recipe.searched_attributes)}
        if needs_original_text(word.text, language):
            return word_match(word.text, TEXT_FIELDS if "all" in names else NAMING_FIELDS)
        paths = [term_path(name, language) for name in names]
        if not recipe.has_word_forms:
            return word_match(recipe.terms(word.text, self._locale), paths)
        if len(word.terms) > 1:
            return word_match(" ".join(word.terms), paths)
        ways: list[Json] = [{"terms": {path: [*word.terms, *word.joined]}} for path in paths]
        ways.append({"terms": {f"terms.{language}.joined": word.terms}})
        return any_of([*ways, self.with_code(word.code)] if word.code else ways)

    def with_code(self, beginning: str) -> Json:
        return {"prefix": {f"terms.{self._language}.codes": beginning}}

    def of_kind(self, word: QueryWord) -> Json:
        return {"terms": {f"terms.{self._language}.kinds": word.terms}}

    def made_for(self, word: QueryWord) -> Json:
        return {"terms": {f"terms.{self._language}.made_for": word.terms}}


def original_text_query(text: str, weights: Mapping[str, float]) -> Json:
    """For an application that cannot stem as esstack does."""
    return any_of(
        [
            {"combined_fields": {"query": text, "fields": list(TEXT_FIELDS), "boost": weight}}
            if name == "all"
            else {
                "match": {
                    name if name in TEXT_FIELDS else f"attributes.{name}": {"query": text, "boost": weight}
                }
            }
            for name, weight in weights.items()
        ]
    )
