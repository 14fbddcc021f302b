"""WooCommerce's product CSV, in which a variation is a row that names its parent."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from typing import Any

from esstack.core import TEXT_FIELDS
from esstack.core.products import HIDDEN
from esstack.data.feeds.feed import Feed, FeedRows, Numbered, Row, grouped, product_cells, with_stock
from esstack.data.feeds.formulas import HIDING, PRICE_TO_PAY, category_paths
from esstack.data.id_set import IdSet
from esstack.data.tables.table import Rows, tidy
from esstack.data.tables.values import as_text
from esstack.data.variants import distinct, listed, option_field

ATTRIBUTE = re.compile(r"attribute_(\d+)_(name|value_s|values?|visible|global|default)")
OF_A_VARIANT = ("variant_id", "sku", "gtin", "price", *PRICE_TO_PAY.sources, "stock", "image")
MARKS = {"published", "visibility_in_catalog", "in_stock", "parent", "is_featured", "attribute_1_name"}
PUBLISHED = {"1": True, "0": False, "-1": False, "2": False}  # Public, private, draft and pending.


def _recognises(names: Collection[str]) -> bool:
    marks = len(MARKS.intersection(names)) + ("type" in names and "parent" in names)
    return "regular_price" in names and "price" not in names and marks > 1


def _fold(rows: FeedRows) -> Rows:
    for group in _families(rows):
        parent = next((each for each in group if not _is_variation(each[1])), None)
        if parent is None:
            yield from _without_a_parent(group)
            continue
        product = _fields(parent[1])
        variations = [(number, row) for number, row in group if row is not parent[1]]
        if variations or _is_of_type(parent[1], "variable"):
            if parent[1].get("stock") is None:  # Then its variations have their own.
                product.pop("stock", None)
            product = {k: v for k, v in product.items() if v is not None or k not in PRICE_TO_PAY.sources}
        if (own_id := product.pop("variant_id", None)) and as_text(own_id) != product["id"]:
            product["id_column"] = own_id
        # The variations of a draft are exported as drafts, and are to be there once it is published.
        is_draft = as_text(parent[1].get("published")) == "-1"
        variants = [(number, _variant(row, of_a_draft=is_draft)) for number, row in variations]
        yield parent[0], product_cells(product, variants)


def _families(rows: FeedRows) -> Iterable[list[Numbered]]:
    """A variation names its parent by SKU, or as `id:741`."""
    with closing(IdSet()) as parents:
        for number, row in rows:
            if not _is_variation(row):
                for name in filter(None, (row.get("sku"), f"id:{as_text(row.get('variant_id'))}")):
                    parents.add(as_text(name), number)
        numbered = (
            (
                number,
                row | {"family": parents.row(as_text(row.get("parent"))) if _is_variation(row) else number},
            )
            for number, row in rows
        )
        return grouped(numbered, lambda row: row.pop("family"))


def _without_a_parent(group: Iterable[Numbered]) -> Rows:
    """An update finds such a variation by its own id. In a whole catalogue it is a bad row."""
    for number, row in group:
        cells = product_cells({"id": row["id"]} | _variant(row, of_a_draft=False))
        cells.lacks = f"is a variation whose parent '{as_text(row.get('parent') or '')}' is not in the file"
        yield number, cells


def _is_variation(row: Row) -> bool:
    return _is_of_type(row, "variation") if row.get("type") else row.get("parent") is not None


def _is_of_type(row: Row, type: str) -> bool:
    return type in as_text(row.get("type") or "").lower()


def _variant(row: Row, *, of_a_draft: bool) -> Row:
    fields = _fields(row)
    variant = {name: fields[name] for name in OF_A_VARIANT if name in fields} | dict(_attributes(row))
    if variant.get("stock") == "parent":
        variant["stock"] = None
    is_off = fields.get("published") is False and not (of_a_draft and as_text(row["published"]) == "-1")
    return variant | ({HIDDEN: True} if is_off else {})


def _fields(row: Row) -> Row:
    fields = {k: v for k, v in row.items() if k not in ("type", "parent") and not ATTRIBUTE.fullmatch(k)}
    for name in filter(fields.get, TEXT_FIELDS):
        fields[name] = as_text(fields[name]).replace("\\n", "\n")
    for name in fields.keys() & {"category", "tags", "brand", "image"}:
        fields[name] = _values(row[name])
    if "category" in fields:
        fields["category"] = category_paths(fields["category"])
    if fields.get("image"):
        fields["image"] = fields["image"][0]
    if "published" in fields:
        fields["published"] = PUBLISHED.get(as_text(fields["published"]), fields["published"])
    attributes = dict(_attributes(row))
    if "brand_option" in attributes and not fields.get(
        "brand"
    ):  # As shops did before WooCommerce had brands.
        attributes["brand"] = attributes.pop("brand_option")
    return with_stock(fields) | attributes


def _attributes(row: Row) -> Iterator[tuple[str, Any]]:
    for column, values in row.items():
        match = ATTRIBUTE.fullmatch(column)
        if match and match[2].startswith("value") and (name := row.get(f"attribute_{match[1]}_name")):
            yield option_field(name), distinct(_values(values))


def _values(cell: Any) -> list[Any]:
    """Commas part them, and one that is part of a value follows a backslash."""
    if not isinstance(cell, str):
        return listed(cell)
    return listed(tidy([value.replace("\\,", ",") for value in re.split(r"(?<!\\),", cell)]))


WOOCOMMERCE = Feed(
    "WooCommerce",
    _recognises,
    ("id", "sku"),
    {
        "description": ["description"],
        "bullets": ["short_description"],
        "brand": ["brands", "brand"],
        "price": ["price"],
        "stock": ["stock", "quantity", "qty"],
    },
    {
        "id": "variant_id",
        "sku": "sku",
        "gtin_upc_ean_or_isbn": "gtin",
        "in_stock": "availability",
        "visibility_in_catalog": "visibility",
        "date_sale_price_starts": "sale_starts",
        "date_sale_price_ends": "sale_ends",
    },
    _fold,
    [HIDING, PRICE_TO_PAY],
)
