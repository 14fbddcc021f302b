"""The shape of an index and of its documents. Pure functions."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from esstack.core import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, Product
from esstack.index.fields import Field
from esstack.index.record import IndexConfig, IndexRecord
from esstack.index.terms import document_terms, server_analyzers, term_mappings

PRODUCT_FIELDS = ["id", "locale", *TEXT_FIELDS, "attributes", "variants"]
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
    properties["terms"]["properties"] = term_mappings(recipe)
    if analyzers := server_analyzers(recipe):
        settings["analysis"] = {"analyzer": analyzers}
    properties["vector"] |= {
        "dims": recipe.embedding.dimensions,
        "similarity": recipe.embedding.similarity,
        "index_options": vector_options(recipe.vector_index, recipe.hnsw_m),
    }
    return definition


def attribute_mappings(recipe: IndexConfig) -> dict[str, Any]:
    types = load_mapping("attributes")
    return {name: types[kind] for name, kind in recipe.attributes.items()}


def filterable_fields(recipe: IndexConfig) -> dict[str, Field]:
    fields = {"id": Field("keyword", "id", "id")}
    for name, kind in recipe.attributes.items():
        path = f"attributes.{name}"
        fields[name] = Field(kind, path, f"{path}.folded" if kind == "keyword" else None)
    return fields | {name: Field("keyword", f"{name}.keyword", f"{name}.folded") for name in LIST_FIELDS}


def vector_options(vector_index: str, hnsw_m: int) -> dict[str, Any]:
    return {"type": vector_index} | ({"m": hnsw_m} if vector_index.endswith("hnsw") else {})


def to_document(product: Product, embedded_text: str, vector: Any, recipe: IndexConfig) -> dict[str, Any]:
    text = {name: value for name in TEXT_FIELDS if (value := getattr(product, name))}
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
        **({"variants": product.variants} if product.variants else {}),
        "terms": document_terms(product, embedded_text, recipe),
        "vector": vector,
    }


def to_product(source: dict[str, Any]) -> Product:
    values = {name: source[name] for name in PRODUCT_FIELDS if name in source}
    for name in LIST_FIELDS:
        if isinstance(values.get(name), list):
            values[name] = LIST_SEPARATOR.join(values[name])
    return Product(**values)


def product_hash(product: Product) -> str:
    content = orjson.dumps(product, option=orjson.OPT_SORT_KEYS)
    # Stored hashes cover no `variants` where a product has none.
    return hashlib.blake2b(content.replace(b',"variants":[]}', b"}"), digest_size=8).hexdigest()


def combine_hashes(hashes: Iterable[str]) -> str:
    """A sum, so that neither the order of products nor their split among workers matters."""
    return f"{sum(int(part, 16) for part in hashes) % 2**64:016x}"
