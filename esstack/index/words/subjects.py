"""What a text is about, by its word order: a "case for phones" and a "phone case" are cases, and no phones."""

import re
from functools import lru_cache

from esstack.core import LIST_SEPARATOR, Product
from esstack.index.words.analysis import STARTS_UNSPACED
from esstack.index.words.spellings import path_parts
from esstack.index.words.word_forms import QueryWord, word_forms

FOR = "for|compatible|fits?|para|pour|per|für|fuer|voor|för|til|till"
WITH = (
    "with|without|by|in|on|that|to|of|con|sin|avec|sans|com|sem|senza|mit|ohne|aus|met|zonder|med|utan|uden"
)
MADE_FOR = re.compile(rf"\s(?:{FOR})\s", re.IGNORECASE)
QUALIFIER = re.compile(rf"\s(?:{FOR}|{WITH})\s", re.IGNORECASE)
TITLE_PART = re.compile(r"\s[-–|]\s|[,(]")
AND = re.compile(r"[&,/|]|\s(?:and|y|et|e|und|en|och|og)\s", re.IGNORECASE)
# These follow the noun as often as not: "iphone 7 plus rose gold", "shirt blue medium", "vanity set".
TRAILING = {
    "plus", "pro", "max", "mini", "lite", "ultra", "edge", "small", "medium", "large", "xxl", "size", "black", "white",
    "red", "blue", "green", "yellow", "pink", "purple", "brown", "grey", "gray", "navy", "beige", "gold",
    "silver", "rose", "set", "sets", "kit", "pack", "bundle", "only",
}  # fmt: skip
SHORT_NOUNS = {"tv", "pc", "cd"}
NOUN_COMES_FIRST = {"es", "fr", "it", "pt", "ca", "gl", "ro", "id", "ar", "fa"}


def subject_of(text: str, language: str) -> QueryWord | None:
    """The head noun: of "black office chair with arms" it is "chair"."""
    words = word_forms(language).of_query(QUALIFIER.split(text, maxsplit=1)[0])
    nouns = [word for word in words if word.text.isalpha() and not STARTS_UNSPACED.match(word.text)]
    nouns = [
        w for w in nouns if (len(w.text) > 2 or w.text in SHORT_NOUNS) and w.text not in TRAILING
    ] or nouns[-1:]
    return nouns[0 if language in NOUN_COMES_FIRST else -1] if nouns else None


def subject_terms(product: Product, language: str) -> dict[str, list[str]]:
    """The `kinds` that its categories say it is, and what it is only `made_for`."""
    forms, (kinds, leaf_kinds, taken_back) = (
        word_forms(language),
        _kinds_and_others(product.category, language),
    )
    lead, *purposes = MADE_FOR.split(product.title, maxsplit=1)
    # A "Case for Cell Phones" is none, though it lies somewhere below Cell Phones.
    made_for = {term for purpose in purposes for term in forms.of_product(purpose).split()} - leaf_kinds
    in_the_lead = set(forms.of_product(lead).split()) if made_for or taken_back else set()
    made_for = (made_for | taken_back) - in_the_lead
    if (
        doubtful := taken_back & in_the_lead
    ):  # An "iPhone 7 Case" is no iPhone, but an "Oak Table" among Table Sets is a table.
        heads = (subject_of(part, language) for part in TITLE_PART.split(lead))
        made_for |= doubtful - {word.terms[0] for word in heads if word}
    return {"kinds": sorted(kinds - made_for), "made_for": sorted(made_for)}


@lru_cache(maxsize=10_000)
def _kinds_and_others(categories: str, language: str) -> tuple[frozenset[str], ...]:
    """The heads of all its categories, those of its last one, and the other words."""
    kinds = others = frozenset[str]()
    heads = set[str]()
    for path in categories.split(LIST_SEPARATOR):
        for category in path_parts(path):
            heads, modifiers = _heads_and_modifiers(category, language)
            # Below Phones, Phone Cases takes "phone" back.
            kinds, others = kinds - modifiers | heads, others | modifiers
    return kinds, frozenset(heads), others - kinds


def _heads_and_modifiers(category: str, language: str) -> tuple[set[str], set[str]]:
    parts = AND.split(QUALIFIER.split(category, maxsplit=1)[0])
    heads = {word.terms[0] for part in parts if (word := subject_of(part, language))}
    return heads, {term for word in word_forms(language).of_query(category) for term in word.terms} - heads
