"""Which of a product's variants it is sorted by, and which is shown. Only those that pass the filters count."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from esstack.core import Product, Request
from esstack.core.products import Variant
from esstack.index.fields import VARIANT_DOCS, exact_field, find_name, variant_clauses
from esstack.index.mappings import values_of
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, all_of
from esstack.index.search_index import SearchIndex
from esstack.index.words.spellings import value_key
from esstack.index.words.word_forms import ENGLISH_VARIANTS

PUNCTUATION = re.compile(r"[^\w'’]|_")
AMOUNT = re.compile("price|stock|cost|weight|grams")
"""Fields whose numbers are no options: "iphone 12" does not ask for the variant that has 12 left."""
LONGEST_NAME_WORDS = 6


def sort_order(index: SearchIndex, request: Request, sort: str) -> list[Json]:
    """`price` sorts by a product's lowest value, and `-price` by its highest. Those with none come last."""
    field, descending = exact_field(sort.removeprefix("-"), index.fields), sort.startswith("-")
    # The keys of a category include its ancestors', and its own is the greatest of them.
    mode = "max" if descending or (field.is_tree and field.keyed) else "min"
    order: Json = {"order": "desc" if descending else "asc", "mode": mode, "missing": "_last"}
    if field.variant and (passing := variant_clauses(request, index.fields)):
        field, order["nested"] = field.variant, {"path": VARIANT_DOCS, "filter": all_of(passing)}
    return [{field.exact_path: order}, index.last_sort_key]


def matched_variants(
    index: SearchIndex, request: Request, products: Iterable[Product], sort: str | None = None
) -> dict[str, Variant]:
    """By id, for the products that have variants.

    It is the one that gave the sort value, else the one that the query names, else the cheapest in stock.
    """
    passing = _passing_variants(index, request, [product for product in products if product.variants])
    if sort:
        passing = {id: _sorted_first(variants, index, sort) for id, variants in passing.items()}
    # A rewriter may have taken a SKU for a typing error, or have taken out a word that is not wanted.
    codes, phrases = _phrases(request.typed or request.text), _phrases(request.text)

    def preference(variant: Variant) -> tuple[Any, ...]:
        has_code = any(_plain(sku) in codes for sku in values_of("sku", variant.get("sku")))
        stock, prices = variant.get("stock"), values_of("price", variant.get("price"))
        sold_out = isinstance(stock, int | float) and stock <= 0
        return not has_code, -_options_named(variant, phrases), sold_out, not prices, sorted(prices)

    return {id: min(variants, key=preference) for id, variants in passing.items()}


def _passing_variants(
    index: SearchIndex, request: Request, products: Sequence[Product]
) -> dict[str, Sequence[Variant]]:
    """By an aggregation, since inner hits give no more than 100 variants of a product."""
    everything = {product.id: product.variants for product in products}
    if not (products and (clauses := variant_clauses(request, index.fields))):
        return everything
    most = max(map(len, everything.values()))
    positions = {"terms": {"field": f"{VARIANT_DOCS}.position", "size": most}}
    passing = {"filter": all_of(clauses), "aggs": {"positions": positions}}
    by_product = {
        "terms": {"field": index.id_field, "size": len(everything), "execution_hint": "map"},
        "aggs": {"variants": {"nested": {"path": VARIANT_DOCS}, "aggs": {"passing": passing}}},
    }
    query = all_of([index.by_id(list(everything)), *index.restrictions(Request("", request.locale))])
    body = {"query": query, "size": 0, "track_total_hits": False, "aggs": {"products": by_product}}
    (reply,) = multi_search_replies(index.client, [("to find the variants", index.header(request), body)])
    for found in reply["aggregations"]["products"]["buckets"]:
        variants = everything[found["key"]]
        kept = {bucket["key"] for bucket in found["variants"]["passing"]["positions"]["buckets"]}
        # None passes if an update has just changed the product.
        everything[found["key"]] = [v for position, v in enumerate(variants) if position in kept] or variants
    return everything


def _sorted_first(variants: Sequence[Variant], index: SearchIndex, sort: str) -> Sequence[Variant]:
    name = find_name(sort.removeprefix("-"), index.fields)
    field, pick = index.fields[name], max if sort.startswith("-") else min
    held = [
        (field.key(str(value)) if field.keyed else value, variant)
        for variant in variants
        for value in values_of(name, variant.get(name))
    ]
    first = pick((value for value, _ in held), default=None)
    return [variant for value, variant in held if value == first] or variants


def _options_named(variant: Variant, phrases: Collection[str]) -> float:
    """ "navy" names Navy, and half names Navy Blue."""
    score = 0.0
    for name in filter(lambda name: not AMOUNT.search(name), variant):
        texts = [f"{v:g}" if isinstance(v, float) else str(v) for v in values_of(name, variant[name])]
        if any(_plain(text) in phrases for text in texts):
            score += 1
        elif any(_plain(word) in phrases for text in texts for word in text.split()):
            score += 0.5
    return score


def _phrases(text: str) -> set[str]:
    """Every run of a few words."""
    words = list(filter(None, map(_plain, text.split())))
    ends = range(1, LONGEST_NAME_WORDS + 1)
    return {"".join(words[start : start + length]) for start in range(len(words)) for length in ends}


def _plain(value: Any) -> str:
    plain = PUNCTUATION.sub("", value_key(str(value)))
    return ENGLISH_VARIANTS.get(plain, plain)
