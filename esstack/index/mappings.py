"""The shape of an index and of its documents. Pure functions."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from esstack.core import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, Product
from esstack.core.languages import language_of
from esstack.index.analysis import server_analyzer
from esstack.index.record import IndexConfig, IndexRecord

PRODUCT_FIELDS = ["id", "locale", *TEXT_FIELDS, "attributes"]
PACKAGE = Path(__file__).parent.parent


def load_mapping(name: str) -> dict[str, Any]:
    # A wheel carries the folder inside the package; a checkout has it beside.
    folder = PACKAGE / "mappings" if (PACKAGE / "mappings").is_dir() else PACKAGE.parent / "mappings"
    mapping: dict[str, Any] = json.loads((folder / f"{name}.json").read_bytes())
    return mapping


def index_definition(record: IndexRecord) -> dict[str, Any]:
    recipe = record.recipe
    definition = load_mapping("products")
    settings, properties = definition["settings"], definition["mappings"]["properties"]
    definition["mappings"]["_meta"] = record.meta()
    settings["number_of_shards"] = recipe.shards
    settings["similarity"]["default"] |= {"k1": recipe.bm25_k1, "b": recipe.bm25_b}
    if recipe.replicas is not None:
        settings |= {"auto_expand_replicas": "false", "number_of_replicas": recipe.replicas}
    properties["attributes"]["properties"] = attribute_mappings(recipe)
    # Each language has fields of its own, and so its own analyzer and word statistics.
    for language in {language_of(locale) for locale in recipe.locales}:
        analyzer = "whitespace"
        if recipe.analysis == "server":
            analyzer = f"terms_{language}"
            settings.setdefault("analysis", {"analyzer": {}})["analyzer"][analyzer] = server_analyzer(
                language
            )
        fields = {name: field | {"analyzer": analyzer} for name, field in load_mapping("terms").items()}
        for name in TEXT_FIELDS:
            fields[name]["copy_to"] = f"terms.{language}.all"
        properties["terms"]["properties"][language] = {"properties": fields}
    properties["vector"] |= {
        "dims": recipe.embedding.dimensions,
        "similarity": recipe.embedding.similarity,
        "index_options": vector_options(recipe.vector_index, recipe.hnsw_m),
    }
    return definition


def attribute_mappings(recipe: IndexConfig) -> dict[str, Any]:
    types = load_mapping("attributes")
    return {name: types[kind] for name, kind in recipe.attributes.items()}


def vector_options(vector_index: str, hnsw_m: int) -> dict[str, Any]:
    return {"type": vector_index} | ({"m": hnsw_m} if vector_index.endswith("hnsw") else {})


def to_document(product: Product, embedded_text: str, vector: Any, recipe: IndexConfig) -> dict[str, Any]:
    text = {name: value for name in TEXT_FIELDS if (value := getattr(product, name))}
    searched = {"all": embedded_text} if recipe.text_style == "reference" else text
    terms = {name: recipe.terms(value, product.locale) for name, value in searched.items()}
    return {
        "id": product.id,
        "locale": product.locale,
        "hash": product_hash(product),
        **text,
        **{
            name: text[name].split(LIST_SEPARATOR)
            for name in LIST_FIELDS
            if LIST_SEPARATOR in text.get(name, "")
        },
        "attributes": product.attributes,
        "terms": {language_of(product.locale): terms},
        "vector": vector,
    }


def to_product(source: dict[str, Any]) -> Product:
    values = {name: source[name] for name in PRODUCT_FIELDS if name in source}
    for name in LIST_FIELDS:
        if isinstance(values.get(name), list):
            values[name] = LIST_SEPARATOR.join(values[name])
    return Product(**values)


def product_hash(product: Product) -> str:
    return hashlib.blake2b(orjson.dumps(product, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()


def combine_hashes(hashes: Iterable[str]) -> str:
    """A sum, so that neither the order of products nor their split among workers matters."""
    return f"{sum(int(part, 16) for part in hashes) % 2**64:016x}"
