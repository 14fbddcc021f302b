"""The fields that hold a product's search terms. Each language has its own, and so its own word statistics."""

from functools import lru_cache
from typing import Any

from esstack.core import LIST_FIELDS, TEXT_FIELDS, Product
from esstack.core.languages import language_of
from esstack.index.record import IndexConfig
from esstack.index.words.analysis import server_analyzer
from esstack.index.words.codes import code_terms
from esstack.index.words.subjects import subject_terms
from esstack.index.words.word_forms import word_forms

NAMING_FIELDS = ("title", "brand", "color", "category")
"""These say what a product is. Its other text mentions much else."""
VALUE_FIELDS = ("brand", "color")


def term_path(name: str, language: str) -> str:
    """Of `all`, a text field or an attribute."""
    return (
        f"terms.{language}.{name}" if name in ("all", *TEXT_FIELDS) else f"terms.{language}.attributes.{name}"
    )


def server_analyzers(recipe: IndexConfig) -> dict[str, Any]:
    languages = map(language_of, recipe.locales) if recipe.analysis == "server" else ()
    return {f"terms_{language}": server_analyzer(language) for language in languages}


def term_mappings(recipe: IndexConfig) -> dict[str, Any]:
    def fields(language: str) -> dict[str, Any]:
        analyzer = f"terms_{language}" if recipe.analysis == "server" else "whitespace"
        text = {"type": "text", "analyzer": analyzer, "index_options": "freqs"}
        part = text | {"copy_to": f"terms.{language}.all"}
        attributes = {
            name: part if name in recipe.searched_attributes else text for name in recipe.text_attributes
        }
        return dict.fromkeys(TEXT_FIELDS, part) | {
            "all": text,
            "attributes": {"properties": attributes},
            "joined": text | {"index_options": "docs", "norms": False},
            **{name: {"type": "keyword", "doc_values": False} for name in ("codes", "kinds", "made_for")},
        }

    return {language: {"properties": fields(language)} for language in map(language_of, recipe.locales)}


def document_terms(product: Product, embedded_text: str, recipe: IndexConfig) -> dict[str, Any]:
    language = language_of(product.locale)
    text = {name: value for name in TEXT_FIELDS if (value := getattr(product, name))}
    attributes = {
        name: words for name in recipe.text_attributes if (words := as_words(product.attributes.get(name)))
    }
    shared = {
        name: value
        for name in (*LIST_FIELDS, *recipe.searched_attributes)
        if (value := text.get(name) or attributes.get(name))
    }

    def analysed(name: str, value: str) -> str:
        is_shared = recipe.has_word_forms and name in shared
        return _shared_terms(value, language)[0] if is_shared else recipe.terms(value, product.locale)

    searched = {"all": embedded_text} if recipe.text_style == "reference" else text
    terms: dict[str, Any] = {name: analysed(name, value) for name, value in searched.items()}
    if attributes:
        terms["attributes"] = {name: analysed(name, words) for name, words in attributes.items()}
    if recipe.has_word_forms:
        joined = (_shared_terms(value, language)[1] for value in shared.values())
        terms["joined"] = " ".join([word_forms(language).joined_pairs(product.title), *joined])
        terms |= {"codes": code_terms(product), **subject_terms(product, language)}
    return {language: terms}


@lru_cache(maxsize=20_000)
def _shared_terms(value: str, language: str) -> tuple[str, str]:
    """Of a brand or the like, which many products have: its terms, and its joined pairs."""
    return word_forms(language).of_product(value), word_forms(language).joined_pairs(value)


def as_words(value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(one for one in values if isinstance(one, str) and "://" not in one)
