"""Shopify's product CSV, in which each further variant or image of a product has a row of its own."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from esstack.core import TEXT_FIELDS
from esstack.data.changes import Formula
from esstack.data.feeds.feed import Feed, FeedRows, Numbered, Row, grouped, product_cells, with_stock
from esstack.data.feeds.formulas import HIDING, category_paths
from esstack.data.tables.table import Rows, tidy
from esstack.data.tables.values import as_text, number_readings
from esstack.data.variants import NO_OPTION_VALUE, distinct, option_field

HANDLES = ("handle", "url_handle")
OPTION = re.compile(r"option_?(\d)_(name|value|linked_to)")
OF_VARIANTS = re.compile(rf"sku|barcode|variant_.+|{OPTION.pattern}")
OF_A_VARIANT = ("sku", "barcode", "price", "regular_price", "stock", "grams", "variant_image")
METAFIELD = "_product_metafields_"
FIELDS = {
    name: field
    for field, names in {
        "handle": "handle url_handle",
        "sku": "sku variant_sku",
        "barcode": "variant_barcode variant_barcodes",
        "regular_price": "variant_compare_at_price compare_at_price",
        "grams": "variant_grams weight_value_grams",
        "variant_image": "variant_image_url",
        "inventory_tracker": "variant_inventory_tracker",
        "published": "published_on_online_store",
        "type": "custom_product_type product_type",
        "product_category": "standardized_product_type standard_product_type",
        "google_product_category": "google_shopping_google_product_category",
    }.items()
    for name in names.split()
}


def _recognises(names: Collection[str]) -> bool:
    has_variants = any(name.startswith("variant_") or OPTION.fullmatch(name) for name in names)
    return has_variants and any(handle in names for handle in HANDLES)


def _fold(rows: FeedRows) -> Rows:
    # Else a row such as `Handle,price` is for the whole product.
    has_variants = any(map(OF_VARIANTS.fullmatch, rows.table.headers))
    for group in grouped(rows, lambda row: row.get("handle") or row["id"]):
        # After a sort in a spreadsheet, the row with the title need not be the first.
        number, first = next((each for each in group if each[1].get("title")), group[0])
        ordered = [first, *(row for _, row in group if row is not first)]
        names = {name: None for row in ordered for name in row if not OPTION.fullmatch(name)}
        product = {name: distinct(row.get(name) for row in ordered) for name in names}
        for name in product.keys() & {"id", "image", *TEXT_FIELDS}:
            product[name] = next(filter(None, (row.get(name) for row in ordered)), None)
        product = _with_metafields_named(product)
        if product.get("handle") == product["id"]:
            del product["handle"]
        if "published" in product:
            product["published"] = {"1": True, "0": False}.get(
                as_text(product["published"]), product["published"]
            )
        if has_variants or len(group) > 1:
            product = {name: value for name, value in product.items() if name not in OF_A_VARIANT}
            cells = product_cells(product, _variants(group, ordered))
        else:
            cells = product_cells(with_stock(product))
        if others := [at for at, row in group if row.get("title") not in (None, first.get("title"))]:
            cells.problem = (
                f"the handle of '{product['id']}' is repeated in row {others[0]}, with another title"
            )
        yield number, cells


def _with_metafields_named(product: Row) -> Row:
    """`Fabric (product.metafields.shopify.fabric)` is `fabric`. Shopify's own hold lists."""
    for column in [column for column in product if METAFIELD in column]:
        label, _, key = column.partition(METAFIELD)
        if (name := option_field(label)) not in product:
            cell = product.pop(column)
            is_list = key.startswith("shopify_") and isinstance(cell, str)
            product[name] = distinct(tidy(cell.split(";")) or ()) if is_list else cell
    return product


def _variants(group: Sequence[Numbered], ordered: Sequence[Row]) -> Iterable[Numbered]:
    named = {
        match[1]: option_field(name)
        for row in reversed(ordered)
        for column, name in row.items()
        if name and (match := OPTION.fullmatch(column)) and match[2] == "name"
    }
    seen = set()
    for number, row in group:
        options: Row = {}
        for column, value in row.items():
            if value is not None and (match := OPTION.fullmatch(column)) and match[2] == "value":
                name = named.get(match[1], f"option_{match[1]}")
                options[f"{name}_{match[1]}" if name in options else name] = value
        variant = {name: row[name] for name in OF_A_VARIANT if name in row}
        if all(value is None for value in (variant | options).values()):
            continue  # The row only adds an image.
        variant = with_stock(variant) | {k: v for k, v in options.items() if v != NO_OPTION_VALUE}
        if "variant_image" in variant:
            variant["image"] = variant.pop("variant_image")
        if "stock" in variant and row.get("inventory_tracker", "") is None:
            variant["stock"] = _untracked(variant["stock"])
        if (repeats := repr(variant)) not in seen or not (options or variant.get("sku")):
            seen.add(repeats)
            yield number, variant


def _untracked(count: Any) -> Any:
    """Shopify sells such a variant whatever its count says."""
    return count if any(each > 0 for each in number_readings(as_text(count)).values()) else 1


def _categories(product_category: Any, google_product_category: Any, type: Any) -> Any:
    return category_paths(category_paths(product_category) or google_product_category, type)


SHOPIFY = Feed(
    "Shopify",
    _recognises,
    HANDLES,
    {
        "category": ["category"],
        "color": [],
        "price": ["variant_price", "price"],
        "stock": [
            "variant_inventory_qty",
            "inventory_quantity",
            "stock",
            "quantity",
            "qty",
            "available",
            "available_not_editable",
        ],
        "image": ["image_src", "product_image_url", "image"],
    },
    FIELDS,
    _fold,
    [HIDING, Formula("category", ("product_category", "google_product_category", "type"), _categories)],
)
