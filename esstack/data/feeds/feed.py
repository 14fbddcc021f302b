"""Turns a shop system's table into one with a row for each product, whose columns are named as its fields."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from esstack.core import AttributeType
from esstack.core.field_names import PRODUCT_ROLES, Roles
from esstack.core.products import HIDDEN
from esstack.data.changes import Formula
from esstack.data.row_groups import RowGroups
from esstack.data.tables.table import Cells, Rows, Table, limit_columns
from esstack.data.tables.values import BLANKS, as_text
from esstack.data.variants import PRICES, as_stock

Row = dict[str, Any]
"""By field. An empty cell is None."""
Numbered = tuple[int, Row]

KINDS: dict[str, AttributeType] = {
    **dict.fromkeys((*PRICES, "stock"), "number"),
    **dict.fromkeys(("sale_starts", "sale_ends"), "date"),
    **dict.fromkeys((HIDDEN, "published"), "boolean"),
    **dict.fromkeys(("size", "type", "tags", "variant_title"), "keyword"),
}


@dataclass(frozen=True)
class FeedRows:
    table: Table
    fields: Mapping[str, str]
    """By column."""
    ids: Sequence[str]

    def __iter__(self) -> Iterator[Numbered]:
        for number, cells in self.table.rows():
            row = {self.fields[name]: cells.get(name) for name in cells.spoken_of}
            yield number, row | {"id": next((as_text(cells[id]) for id in self.ids if id in cells), None)}


@dataclass(frozen=True)
class Feed:
    name: str
    recognises: Callable[[Collection[str]], bool]
    """By a table's column names."""
    ids: Sequence[str]
    """A product's id is in the first of these columns that its row fills."""
    own_roles: Roles
    """Where it differs from other catalogues."""
    fields: Mapping[str, str]
    """For the columns with no role that go by another name."""
    fold: Callable[[FeedRows], Rows]
    """Gives a row for each product."""
    formulas: Sequence[Formula]

    @property
    def roles(self) -> Roles:
        return {**PRODUCT_ROLES, **self.own_roles, "id": self.ids}

    def read(self, table: Table, roles: Mapping[str, str]) -> Table:
        names = {name: role for role, name in roles.items() if role != "id"}
        for name in [name for name in table.headers if name not in names]:
            field = self.fields.get(name, name)
            names[name] = f"{name}_column" if field in (*PRODUCT_ROLES, *names.values()) else field
        ids = self.ids[self.ids.index(roles["id"]) :] if roles["id"] in self.ids else [roles["id"]]
        if roles["id"] not in self.fields:
            names[roles["id"]] = "id"

        written = {names[name]: header for name, header in table.headers.items()}
        written["id"] = table.headers[roles["id"]]
        headers, variant_headers = {"id": written["id"]}, dict[str, str]()

        def folded() -> Iterable[tuple[int, tuple[int, Cells]]]:
            for position, (number, cells) in enumerate(self.fold(FeedRows(table, names, ids))):
                headers.update((name, written.get(name, name)) for name in cells.spoken_of)
                for _, variant in cells.variants:
                    variant_headers.update((name, written.get(name, name)) for name in variant.spoken_of)
                limit_columns(len(headers | variant_headers))
                yield position, (number, cells)

        products = RowGroups(folded())
        options: dict[str, AttributeType] = {
            name: "keyword" for name in variant_headers if name not in written
        }
        return replace(
            table,
            headers=headers,
            rows=lambda: (product for (product,) in products),
            variant_headers=variant_headers,
            kinds=options | KINDS,
        )


def product_cells(row: Row, variants: Iterable[Numbered] = ()) -> Cells:
    cells = Cells(row.items())
    cells.variants = [(number, Cells(variant.items())) for number, variant in variants]
    return cells


def grouped(rows: Iterable[Numbered], key: Callable[[Row], Any]) -> RowGroups[Numbered]:
    """A row with no key stands alone."""
    return RowGroups((as_text(key(row) or "") or number, (number, row)) for number, row in rows)


def with_stock(row: Row) -> Row:
    """One number for `stock` and `availability`: the count if there is one, unless it is not available."""
    if "availability" not in row:
        return row | {"stock": as_stock(row["stock"])} if "stock" in row else row
    count, available = as_stock(row.get("stock")), as_stock(row.pop("availability"))
    is_uncounted = count is None or as_text(count).lower() in BLANKS
    return row | {"stock": available if is_uncounted or available in (0, "0") else count}
