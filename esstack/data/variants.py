"""What the fields of a variant are called, and what they mean."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from esstack.core import TEXT_FIELDS
from esstack.core.field_names import PRODUCT_ROLES, column_name
from esstack.core.products import HIDDEN
from esstack.data.tables.values import BOOLEANS, as_text

MAX_VARIANTS = 5000
CODES = ("variant_id", "sku", "barcode", "gtin")
"""Each names a variant. The surest comes first."""
OWN_TEXT = tuple(name for name in TEXT_FIELDS if name != "color")
"""The text that is a product's, and never one variant's."""
PRICES = ("price", "regular_price", "sale_price")
NOT_AN_OPTION = re.compile(
    r"(^|_)(id|sku|barcode|gtin|ean|upc|mpn|price|cost|sale|stock|inventory|image|link|url|grams|title|position"
    r"|hidden|published|status|visibility|created|updated|taxable|shipping|fulfillment)(_|$)"
)
NO_OPTION_VALUE = "Default Title"
"""What Shopify writes for a product with one variant."""
VISIBILITY = (HIDDEN, "published", "status", "visibility")
HIDDEN_STATES = {"draft", "archived", "unlisted", "private", "hidden", "staging", "catalog"}
"""In WooCommerce, `catalog` shows a product in the shop's lists but not in its search."""
UNNAMED_OPTION = re.compile(r"option_\d+")
SPELLINGS = {
    "color": [
        *PRODUCT_ROLES["color"],
        "colors",
        "colours",
        "colore",
        "kleur",
        "cor",
        "färg",
        "farve",
        "カラー",
    ],
    "size": ["sizes", "größe", "grösse", "groesse", "talla", "taille", "taglia", "maat", "storlek", "サイズ"],
    "material": ["materials", "matière", "materiale", "materiaal"],
}
OPTION_NAMES = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
TAKEN = {"id", "locale", *OWN_TEXT, *CODES, *PRICES, *VISIBILITY, "stock", "image", "type", "tags"}
AVAILABILITY = {
    **{text.replace(" ", "").replace("_", ""): int(value) for text, value in BOOLEANS.items()},
    **dict.fromkeys(
        ("available", "limitedavailability", "availablefororder", "buildtoorder", "onlineonly"), 1
    ),
    **dict.fromkeys(("soldout", "unavailable", "discontinued", "preorder", "backorder", "onbackorder"), 0),
}


def option_field(name: Any) -> str:
    """`COLOUR` is `color`. An option must not hide a field of the product, so `Title` is `title_option`."""
    field = column_name(as_text(name))[:100].removeprefix("pa_") or "option"
    return f"{field}_option" if field in TAKEN else OPTION_NAMES.get(field, field)


def options_of(variant: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in variant.items()
        if value is not None and (name.endswith("_option") or not NOT_AN_OPTION.search(name))
    }


def varying_fields(variants: Iterable[Mapping[str, Any]]) -> list[str]:
    """Those that the product holds the union of. It has one image of its own."""
    names = {name: None for variant in variants for name, value in variant.items() if value is not None}
    return [name for name in names if name != "image"]


def is_hidden(published: Any, *states: Any) -> bool:
    return published == 0 or any(str(state).lower() in HIDDEN_STATES for state in states)


def is_left_out(variant: Mapping[str, Any]) -> bool:
    hidden, *others = map(variant.get, VISIBILITY)
    return hidden == 1 or is_hidden(*others)


def as_stock(cell: Any) -> Any:
    """1 or 0 for words such as "in stock". Any other cell stays as it is."""
    if isinstance(cell, str | bool):
        return AVAILABILITY.get(re.sub(r".*schema\.org/|[ _-]", "", as_text(cell).lower()), cell)
    return cell


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def distinct(values: Iterable[Any]) -> Any:
    """All that these values or lists hold: a list, the only one, or None."""
    found = list(dict.fromkeys(each for value in values for each in listed(value)))
    return found if len(found) > 1 else next(iter(found), None)
