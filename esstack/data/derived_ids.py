"""Ids for a catalogue that has none, made from what says which product a row is."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from esstack.data.cleaning import clean
from esstack.data.id_set import IdSet
from esstack.data.tables.table import Cells, Rows, Table
from esstack.data.tables.values import as_text
from esstack.data.variants import listed

DERIVED_ID = "derived id"
"""The name of their column, which no header can have."""
ADDRESSES = ("url", "link", "product_url", "permalink", "slug")
NAMING_ROLES = ("title", "brand", "color", "description", "image")
TOTAL = re.compile(r"(grand |sub)?totals?:?|summe|gesamt", re.IGNORECASE)
CHANGEABLE = re.compile(
    r"price|cost|discount|sale|stock|inventory|availab|quantity|qty|popular|rating|review|rank|score|views|sold"
    r"|shipping|delivery|date|updated|modified|position|^(index|unnamed_0|column_1)$"
)


def naming_columns(table: Table, roles: Mapping[str, str]) -> list[str]:
    address = [name for name in ADDRESSES if name in table.headers][:1]
    return [
        roles[role] for role in (NAMING_ROLES[:1] if address else NAMING_ROLES) if role in roles
    ] + address


def with_derived_ids(table: Table, roles: Mapping[str, str]) -> Table:
    """Rows that are alike in the naming columns are told apart by all the others that seldom change."""
    naming = naming_columns(table, roles)
    changing = {roles.get("price"), roles.get("stock"), *filter(CHANGEABLE.search, table.headers)}
    lasting = sorted(table.headers.keys() - changing - set(naming))

    def full_id(cells: Cells) -> str:
        skus = sorted(as_text(variant.get("sku", "")) for _, variant in cells.variants)
        return _digest([short_id(cells), *map(cells.get, lasting), skus])

    def short_id(cells: Cells) -> str:
        # The query of an image's address often holds the time of its last change.
        image = [as_text(each).partition("?")[0] for each in listed(cells.get(roles.get("image", "")))][:1]
        return _digest(image if name == roles.get("image") else cells.get(name) for name in naming)

    shared = set()
    with closing(IdSet()) as seen:
        for number, cells in table.rows():
            id, rest = short_id(cells), hash(full_id(cells))
            if seen.add(id, number, rest) is not None and not seen.came_with(id, rest):
                shared.add(id)

    def rows() -> Rows:
        for number, cells in table.rows():
            cells[DERIVED_ID] = full_id(cells) if (id := short_id(cells)) in shared else id
            if TOTAL.fullmatch(as_text(cells.get(roles.get("title", ""), ""))):
                cells.problem = "it is a spreadsheet's row of totals"
            yield number, cells

    return replace(table, headers={DERIVED_ID: DERIVED_ID, **table.headers}, rows=rows)


def _digest(cells: Iterable[Any]) -> str:
    """Of letters alone, so that no spreadsheet takes it for a number, and no search for a code finds it."""
    text = "\0".join(clean(as_text(listed(cell))) for cell in cells)
    digits = hashlib.blake2b(
        unicodedata.normalize("NFC", text).encode(errors="replace"), digest_size=8
    ).hexdigest()
    return digits.translate(str.maketrans("0123456789", "ghjkmnpqrs"))
