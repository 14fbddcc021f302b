"""Records that hold their variants as a list of objects."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from esstack.core.field_names import PRODUCT_ROLES, column_name, match_roles
from esstack.data.tables.table import Cells, Rows, Table, flatten, limit_columns
from esstack.data.tables.values import as_text
from esstack.data.variants import NO_OPTION_VALUE, OPTION_NAMES, OWN_TEXT, as_stock, listed, option_field

VARIANT_LISTS = ("variants", "variations")
OPTION_LISTS = ("options", "selected_options", "attributes", "option_values")
NUMBERED_OPTION = re.compile(r"option_?(\d)")
USUAL_NAMES = {
    "sku": ["sku", "variant_sku"],
    "price": ["price_amount", "price_value", *PRODUCT_ROLES["price"]],
    "regular_price": ["regular_price", "compare_at_price", "compare_at_price_amount", "list_price"],
    "stock": [
        *(n for n in PRODUCT_ROLES["stock"] if n != "in_stock"),
        "in_stock",
        "stock_status",
        "available",
    ],
    "image": [*PRODUCT_ROLES["image"], "featured_image_src"],
}


def with_nested_variants(table: Table, held: Collection[str] = ()) -> Table:
    """The table must have kept these lists whole. The fields that an index has `held` keep their names."""
    column = next((name for name in VARIANT_LISTS if name in table.nested), None)
    if column is None:
        return table
    written: dict[str, str] = {}
    for number, cells in table.rows():
        for variant in _variants(cells, column, table.where(number)):
            written |= {name: f"{table.headers[column]}.{name}" for name in variant}
        limit_columns(len(table.headers) + len(written))
    names = [name for name in written if name not in held]
    kept = {name: name for name in USUAL_NAMES if name in written and name in held}
    usual = {name: field for field, name in match_roles(names, USUAL_NAMES, kept).items()}
    fields = {name: usual.get(name) or _field(name) for name in written}
    listing = {column, "options_name", "options_values", "options_position"}

    def rows() -> Rows:
        for number, cells in table.rows():
            product = Cells((name, cells.get(name)) for name in cells.spoken_of if name not in listing)
            product.variants = [
                (
                    number,
                    Cells((fields[k], as_stock(v) if fields[k] == "stock" else v) for k, v in each.items()),
                )
                for each in _variants(cells, column, table.where(number))
            ]
            if not all(isinstance(each, dict) for each in listed(cells.get(column))):
                product.problem = f"its {table.headers[column]} are not all objects with named values"
            yield number, product

    return replace(
        table,
        headers={name: header for name, header in table.headers.items() if name not in listing},
        rows=rows,
        variant_headers={fields[name]: header for name, header in written.items()},
        kinds={"stock": "number"} if "stock" in fields.values() else {},
    )


def _variants(cells: Cells, column: str, where: str) -> Iterator[dict[str, Any]]:
    """Shopify's API names a product's options once, and gives each variant `option1` and so on."""
    names = dict(enumerate(map(option_field, listed(cells.get("options_name"))), 1))
    for variant in listed(cells.get(column)):
        if isinstance(variant, dict):
            values = {}
            for key, value in flatten(dict(_with_named_options(variant)), where):
                name = column_name(key)[:100] or "option"
                if numbered := NUMBERED_OPTION.fullmatch(name):
                    if value is None:
                        continue
                    name = names.get(int(numbered[1]), f"option_{numbered[1]}")
                if value != NO_OPTION_VALUE:
                    values[OPTION_NAMES.get(name, name)] = value
            yield values


def _with_named_options(variant: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """From `{"options": {"Size": "M"}}`, or from `{"options": [{"name": "Size", "value": "M"}]}`."""
    for key, value in variant.items():
        if column_name(str(key)) not in OPTION_LISTS:
            yield key, value
        elif isinstance(value, dict):
            yield from ((option_field(name), each) for name, each in value.items())
        elif all(isinstance(each, dict) and each.get("name") for each in listed(value)):
            for each in listed(value):
                yield option_field(each["name"]), each.get("value", each.get("option"))
        else:
            yield key, list(map(as_text, listed(value)))


def _field(name: str) -> str:
    return f"variant_{name}" if name in ("id", "name", "locale", *OWN_TEXT) else name
