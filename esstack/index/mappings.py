"""The shape of an index and of its documents. Pure functions."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import orjson

from esstack.core import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, AttributeType, Product
from esstack.core.products import Variant
from esstack.index.fields import VARIANT_DOCS, VARYING, Field
from esstack.index.record import IndexConfig, IndexRecord
from esstack.index.terms import document_terms, server_analyzers, term_mappings
from esstack.index.words.spellings import lineage, value_key

PRODUCT_FIELDS = ["id", "locale", *TEXT_FIELDS, "attributes", "variants"]
CATEGORY_PATHS = "category_paths"
"""A product's categories and their ancestors, as they were written."""
LONGEST_KEYWORD = 1024  # The mappings' `ignore_above`.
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
    properties |= field_mappings(recipe)
    properties["terms"]["properties"] = term_mappings(recipe)
    if analyzers := server_analyzers(recipe):
        settings["analysis"] = {"analyzer": analyzers}
    properties["vector"] |= {
        "dims": recipe.embedding.dimensions,
        "similarity": recipe.embedding.similarity,
        "index_options": vector_options(recipe.vector_index, recipe.hnsw_m),
    }
    return definition


def field_mappings(recipe: IndexConfig) -> dict[str, Any]:
    """The properties that filters, facets and sorting use. An update that brings new fields puts them again."""
    types = load_mapping("attributes")
    keyword = types["keyword"]
    attributes = {name: types[kind] for name, kind in recipe.attributes.items()}
    keywords = [name for name, kind in recipe.attributes.items() if kind == "keyword"]
    if recipe.format == 1:
        folded = {"folded": keyword | {"normalizer": "lowercase", "doc_values": False}}
        attributes |= dict.fromkeys(keywords, keyword | {"fields": folded})
        listed = {"type": "text", "fields": {"keyword": keyword, **folded}}
        return dict.fromkeys(LIST_FIELDS, listed) | {"attributes": {"properties": attributes}}
    # Else the first facet after each refresh would wait for the ordinals.
    counted = keyword | {"eager_global_ordinals": True}
    listed = {"type": "text", "fields": {"keyword": counted}}
    properties: dict[str, Any] = dict.fromkeys(LIST_FIELDS, listed) | {
        "attributes": {"properties": attributes},
        CATEGORY_PATHS: counted,
        "keys": {"properties": dict.fromkeys(keywords, keyword) | dict.fromkeys(LIST_FIELDS, counted)},
    }
    if recipe.variant_fields:  # A nested field adds a filter to every search, so it is mapped only if needed.
        properties |= load_mapping("variants")
        values = {name: types[_kind(name, recipe)] for name in recipe.variant_fields}
        properties[VARIANT_DOCS]["properties"]["values"] = {"properties": values}
    return properties


def filterable_fields(recipe: IndexConfig) -> dict[str, Field]:
    names = [*recipe.attributes, *LIST_FIELDS]
    return {"id": Field("keyword", "id", "id")} | {name: _field(name, recipe) for name in names}


def _field(name: str, recipe: IndexConfig) -> Field:
    kind, is_tree = _kind(name, recipe), name == "category"
    stored = name if name in LIST_FIELDS else f"attributes.{name}"
    path = f"{name}.keyword" if name in LIST_FIELDS else stored
    if recipe.format == 1:
        return Field(kind, path, f"{stored}.folded" if kind == "keyword" else None, is_tree=is_tree)
    keyed, nested = kind == "keyword", f"{VARIANT_DOCS}.values.{name}"
    variant = Field(kind, nested, nested if keyed else None, keyed=keyed, is_tree=is_tree)
    return replace(
        variant,
        path=path,
        folded=f"keys.{name}" if keyed else None,
        variant=variant if name in recipe.variant_fields else None,
    )


def _kind(name: str, recipe: IndexConfig) -> AttributeType:
    return "keyword" if name in LIST_FIELDS else recipe.attributes.get(name, "keyword")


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
        **(_document_keys(product, recipe) if recipe.format > 1 else {}),
        **variant_documents(product, recipe),
        "terms": document_terms(product, embedded_text, recipe),
        "vector": vector,
    }


def variant_documents(product: Product, recipe: IndexConfig) -> dict[str, Any]:
    """A sort reads one field, so these repeat what a product's variants share, and a simple product has one too."""
    if not recipe.variant_fields:
        return {}
    own = _own_values(product)
    varying = [name for name in recipe.variant_fields if any(name in each for each in product.variants)]

    def nested(position: int, variant: Variant) -> dict[str, Any]:
        values = {name: (variant if name in varying else own).get(name) for name in recipe.variant_fields}
        indexed = {
            name: _keys(name, value) if _kind(name, recipe) == "keyword" else value
            for name, value in values.items()
            if value is not None
        }
        return {"position": position, VARYING: varying, "values": indexed}

    return {VARYING: varying, VARIANT_DOCS: list(starmap(nested, enumerate(product.variants or [{}])))}


def values_of(name: str, value: Any) -> list[Any]:
    """The one or several values that a product or a variant holds under this name."""
    if isinstance(value, str) and name in LIST_FIELDS:
        value = value.split(LIST_SEPARATOR)
    return [
        each for each in (value if isinstance(value, list | tuple) else [value]) if each not in (None, "")
    ]


def _own_values(product: Product) -> dict[str, Any]:
    return {**product.attributes, **{name: getattr(product, name) for name in LIST_FIELDS}}


def _document_keys(product: Product, recipe: IndexConfig) -> dict[str, Any]:
    keys = {
        name: _keys(name, value)
        for name, value in _own_values(product).items()
        if value != "" and _kind(name, recipe) == "keyword"
    }
    return {"keys": keys, CATEGORY_PATHS: _keywords("category", product.category)}


def _keys(name: str, value: Any) -> list[str]:
    return list(dict.fromkeys(map(value_key, _keywords(name, value))))


def _keywords(name: str, value: Any) -> list[str]:
    texts = [text for text in map(str, values_of(name, value)) if len(text) <= LONGEST_KEYWORD]
    return [path for text in texts for path in lineage(text)] if name == "category" else texts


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
