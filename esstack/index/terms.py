"""The fields that hold a product's search terms. Each language has its own, and so its own word statistics."""

from typing import Any

from esstack.core import TEXT_FIELDS, Product
from esstack.core.languages import language_of
from esstack.index.analysis import server_analyzer
from esstack.index.codes import code_terms
from esstack.index.record import IndexConfig
from esstack.index.subjects import subject_terms
from esstack.index.word_forms import word_forms

NAMING_FIELDS = ("title", "brand", "color", "category")
"""These say what a product is. Its other text mentions much else."""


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
    searched = {"all": embedded_text} if recipe.text_style == "reference" else text
    terms: dict[str, Any] = {name: recipe.terms(value, product.locale) for name, value in searched.items()}
    attributes = {
        name: words for name in recipe.text_attributes if (words := as_words(product.attributes.get(name)))
    }
    if attributes:
        terms["attributes"] = {
            name: recipe.terms(words, product.locale) for name, words in attributes.items()
        }
    if recipe.has_word_forms:
        names = [text.get(name, "") for name in NAMING_FIELDS]
        names += [attributes.get(name, "") for name in recipe.searched_attributes]
        terms["joined"] = " ".join(map(word_forms(language).joined_pairs, filter(None, names)))
        terms |= {"codes": code_terms(product), **subject_terms(product, language)}
    return {language: terms}


def as_words(value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(one for one in values if isinstance(one, str) and "://" not in one)
