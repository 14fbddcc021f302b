"""What a text is about, by its word order: a "case for phones" and a "phone case" are cases, and no phones."""

import re
from functools import lru_cache

from esstack.core import LIST_SEPARATOR, Product
from esstack.index.analysis import STARTS_UNSPACED
from esstack.index.word_forms import QueryWord, word_forms

FOR = "for|compatible|fits?|para|pour|per|für|fuer|voor|för|til|till"
WITH = (
    "with|without|by|in|on|that|to|of|con|sin|avec|sans|com|sem|senza|mit|ohne|aus|met|zonder|med|utan|uden"
)
MADE_FOR = re.compile(rf"\s(?:{FOR})\s", re.IGNORECASE)
QUALIFIER = re.compile(rf"\s(?:{FOR}|{WITH})\s", re.IGNORECASE)
AND = re.compile(r"[&,/|]|\s(?:and|y|et|e|und|en|och|og)\s", re.IGNORECASE)
NOUN_COMES_FIRST = {"es", "fr", "it", "pt", "ca", "gl", "ro", "id", "ar", "fa"}


def subject_of(text: str, language: str) -> QueryWord | None:
    """The head noun: of "black office chair with arms" it is "chair"."""
    words = word_forms(language).of_query(QUALIFIER.split(text, maxsplit=1)[0])
    nouns = [word for word in words if word.text.isalpha() and not STARTS_UNSPACED.match(word.text)]
    return nouns[0 if language in NOUN_COMES_FIRST else -1] if nouns else None


def subject_terms(product: Product, language: str) -> dict[str, list[str]]:
    """The `kinds` that its categories say it is, and what it is only `made_for`."""
    forms, kinds, others = word_forms(language), set[str](), set[str]()
    for path in product.category.split(LIST_SEPARATOR):
        for category in path.split(" > "):
            heads, modifiers = _heads_and_modifiers(category, language)
            # Below Phones, Phone Cases takes "phone" back.
            kinds, others = kinds - modifiers | heads, others | modifiers
    lead, *purposes = MADE_FOR.split(product.title, maxsplit=1)
    others.update(*(forms.of_product(purpose).split() for purpose in purposes))
    made_for = others and others - kinds - set(forms.of_product(lead).split())
    return {"kinds": sorted(kinds), "made_for": sorted(made_for)}


@lru_cache(maxsize=10_000)
def _heads_and_modifiers(category: str, language: str) -> tuple[set[str], set[str]]:
    parts = AND.split(QUALIFIER.split(category, maxsplit=1)[0])
    heads = {word.terms[0] for part in parts if (word := subject_of(part, language))}
    return heads, {term for word in word_forms(language).of_query(category) for term in word.terms} - heads
