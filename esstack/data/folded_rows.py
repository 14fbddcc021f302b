"""Rows that share a handle, folded into a product that has lists of their values and no variants.

An index of format 1 holds Shopify's products so, and its updates must be read in the same way.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeGuard

from esstack.core import TEXT_FIELDS, Product
from esstack.data.tables.table import Cells, Rows, Table
from esstack.data.variants import MAX_VARIANTS, listed

NAMES_A_VARIANT = re.compile(r"(variant_)?(sku|barcode)|option\d_value")
OF_A_VARIANT = re.compile(rf"{NAMES_A_VARIANT.pattern}|variant_.+|cost_per_item|google_shopping_mpn")


class FoldedCells(Cells):
    """All the rows of one product. A column whose values differ among them holds them all."""

    def __init__(self) -> None:
        super().__init__(())
        self.rows = self.variant_rows = 0

    def add(self, cells: Cells) -> None:
        self.rows += 1
        self.variants = [*self.variants, *cells.variants]
        self.variant_rows += any(map(OF_A_VARIANT.fullmatch, cells))
        self.spoken_of = list(dict.fromkeys([*self.spoken_of, *cells.spoken_of]))
        for name, value in cells.items():
            known = listed(self.get(name, []))
            if self.rows == 1:
                self[name] = value
            elif new := [each for each in listed(value) if each not in known]:
                self[name] = [*known, *new]


def with_variants_folded(table: Table, roles: Mapping[str, str]) -> Table:
    """One row a product. A further row has the same id, and no text of its own."""
    id, text = roles["id"], [name for role, name in roles.items() if role in TEXT_FIELDS]

    def continues(product: FoldedCells, cells: Cells) -> bool:
        same_text = all(cells[name] == product.get(name) for name in text if name in cells)
        return cells.get(id) == product.get(id) and same_text and product.rows < MAX_VARIANTS

    def rows() -> Rows:
        first, product = 0, FoldedCells()
        for number, cells in table.rows():
            if not (product and continues(product, cells)):
                if product:
                    yield first, product
                first, product = number, FoldedCells()
            product.add(cells)
        if product:
            yield first, product

    return replace(table, rows=rows)


def speaks_of_variants(cells: Cells) -> TypeGuard[FoldedCells]:
    return isinstance(cells, FoldedCells) and any(map(OF_A_VARIANT.fullmatch, cells.spoken_of))


def left_out_variants(old: Product, new: Product, cells: FoldedCells, roles: Mapping[str, str]) -> str | None:
    """What shows that the rows are not all of the product's variants. `roles` are the index's."""
    held = {
        name: listed(value)
        for name, value in old.attributes.items()
        if OF_A_VARIANT.fullmatch(roles.get(name, name))
    }
    naming = list(filter(NAMES_A_VARIANT.fullmatch, cells.spoken_of))
    # Where rows name their variants, one that says nothing of a variant only adds an image.
    given = max(cells.variant_rows, 1) if naming else cells.rows
    if given < (variants := max(map(len, held.values()), default=1)):
        return f"has {variants} variants, and the file gives {given}"
    # A variant is known by its options, its SKU or its barcode. One of these is enough, so the rest may change.
    missing: dict[str, list[Any]] = {}
    for name in filter(held.__contains__, naming):
        kept = listed(new.attributes.get(name, []))
        way = "options" if name.startswith("option") else name
        missing.setdefault(way, []).extend(value for value in held[name] if value not in kept)
    if missing and all(missing.values()):
        return f"has the variant {next(iter(missing.values()))[0]}, which the file lacks"
    return None
