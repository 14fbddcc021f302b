"""The fields that hold a product's search terms. Each language has its own, and so its own word statistics."""

from typing import Any

from esstack.core import TEXT_FIELDS, Product
from esstack.core.languages import language_of
from esstack.index.analysis import server_analyzer
from esstack.index.record import IndexConfig


def server_analyzers(recipe: IndexConfig) -> dict[str, Any]:
    languages = map(language_of, recipe.locales) if recipe.analysis == "server" else ()
    return {f"terms_{language}": server_analyzer(language) for language in languages}


def term_mappings(recipe: IndexConfig) -> dict[str, Any]:
    def fields(language: str) -> dict[str, Any]:
        analyzer = f"terms_{language}" if recipe.analysis == "server" else "whitespace"
        text = {"type": "text", "analyzer": analyzer, "index_options": "freqs"}
        part = text | {"copy_to": f"terms.{language}.all"}
        return dict.fromkeys(TEXT_FIELDS, part) | {
            "title": part | {"index_options": "positions"},
            "all": text,
        }

    return {language: {"properties": fields(language)} for language in map(language_of, recipe.locales)}


def document_terms(product: Product, embedded_text: str, recipe: IndexConfig) -> dict[str, Any]:
    text = {name: value for name in TEXT_FIELDS if (value := getattr(product, name))}
    searched = {"all": embedded_text} if recipe.text_style == "reference" else text
    terms = {name: recipe.terms(value, product.locale) for name, value in searched.items()}
    return {language_of(product.locale): terms}
