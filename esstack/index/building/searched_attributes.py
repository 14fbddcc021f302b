"""Chooses the attributes that are searched by default: short, descriptive ones, such as tags and material."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from statistics import median

from esstack.core import AttributeType, Product
from esstack.index.terms import as_words
from esstack.index.words.codes import holds_codes

SAMPLE = 1000
MOST_WORDS = 8
# By a word of the name. Whatever these hold, shoppers search for it.
DESCRIPTIVE = {
    "tag", "tags", "keywords", "material", "materials", "fabric", "size", "sizes", "color", "colors", "colour",
    "colours", "style", "pattern", "gender", "collection", "collections", "series", "author", "flavor", "flavour",
    "scent", "finish", "schlagworte", "größe", "groesse", "talla", "taille",
}  # fmt: skip
# Whatever these hold, it is the shop's own business, or tells nothing of the product.
OPERATIONAL = {
    "id", "code", "url", "link", "image", "images", "img", "status", "state", "policy", "tracker", "service", "tax",
    "shipping", "delivery", "fulfillment", "inventory", "stock", "availability", "visibility", "currency", "unit",
    "internal", "private", "note", "notes", "comment", "comments", "supplier", "lieferant", "cost", "margin",
    "warehouse", "location", "owner", "buyer", "user", "email", "by", "created", "updated", "modified", "seo",
    "meta", "custom", "adwords", "parent", "upsells", "sells", "grouped", "download", "button", "template",
    "ad", "ads",
}  # fmt: skip
# Shopify's and WooCommerce's own columns, as an index of format 1 holds them: "Size" in one, "XL" in the next.
OPTION_NAME = re.compile(r"option\d_name|attribute_\d+_(?:name|default)")
OPTION_VALUE = re.compile(r"option\d_value|attribute_\d+_value_s")
WOOCOMMERCE_TYPE = re.compile(
    "(?:(?:simple|variable|variation|grouped|external|downloadable|virtual)(?:, )?)+"
)


def searched_attributes(
    products: Iterable[Product], attributes: Mapping[str, AttributeType]
) -> tuple[str, ...]:
    names = sorted(name for name, kind in attributes.items() if kind == "keyword" and not holds_codes(name))
    names = [
        name for name in names if OPERATIONAL.isdisjoint(name.split("_")) and not OPTION_NAME.fullmatch(name)
    ]
    doubtful = [name for name in names if not is_descriptive(name)]
    sample = list(islice(products, SAMPLE)) if doubtful else []
    return tuple(name for name in names if name not in doubtful or _describes(name, sample))


def is_descriptive(name: str) -> bool:
    return not DESCRIPTIVE.isdisjoint(name.split("_")) or bool(OPTION_VALUE.fullmatch(name))


def _describes(name: str, sample: Iterable[Product]) -> bool:
    values = (product.attributes.get(name) for product in sample)
    texts = [
        text
        for value in values
        for one in (value if isinstance(value, list) else [value])
        if (text := as_words(one))
    ]
    wordy = [text for text in texts if 2 * sum(map(str.isalpha, text)) > len(text)]
    wordy = [text for text in wordy if not WOOCOMMERCE_TYPE.fullmatch(text)]
    return 2 * len(wordy) > len(texts) and median(len(text.split()) for text in wordy) <= MOST_WORDS
