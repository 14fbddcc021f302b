"""Shopify's export, which gives each further variant or image of a product a row with no title."""

from collections.abc import Mapping
from dataclasses import replace

from esstack.data.tables.table import Rows, Table
from esstack.records import TEXT_FIELDS

MAX_VARIANTS = 5000


def with_variants_folded(table: Table, roles: Mapping[str, str]) -> Table:
    """One row a product. A column whose values differ among the variants holds them all."""
    id, text = roles["id"], [name for role, name in roles.items() if role in TEXT_FIELDS]

    def rows() -> Rows:
        held = None
        for number, cells in table.rows():
            continues = held and cells.get(id) == held[1].get(id) and not any(name in cells for name in text)
            if held and continues and number - held[0] < MAX_VARIANTS:
                for name, value in cells.items():
                    known = held[1].get(name, [])
                    if value not in (values := known if isinstance(known, list) else [known]):
                        held[1][name] = [*values, value]
                continue
            if held:
                yield held
            held = number, cells
        if held:
            yield held

    return replace(table, rows=rows)
