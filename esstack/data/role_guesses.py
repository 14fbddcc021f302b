"""Finds the roles that no column has a usual name for, from the words of the headers and from the values."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from statistics import median

from esstack.core.errors import DataError
from esstack.core.field_names import PASSAGE_NAMES, PRODUCT_ROLES
from esstack.data.cleaning import clean
from esstack.data.tables.opening import list_columns
from esstack.data.tables.table import Table
from esstack.data.tables.values import BOOLEANS, as_text, number_readings

SAMPLE_ROWS = 200
PROSE_WORDS = 15
# Usual names that tell nothing inside a longer header, such as "Body material" or "Pack quantity".
VAGUE_NAMES = {"product", "make", "handle", "quantity", "qty", "details", *PASSAGE_NAMES}
# Words that make a column something else: a cost price is not the price.
OTHER_MEANINGS = {
    "cost", "purchase", "wholesale", "ek", "compare", "old", "shipping", "tax", "discount", "per", "min", "max", "low",
    "short", "kurz", "meta", "seo", "internal", "parent", "supplier", "file", "code", "number", "nr",
}  # fmt: skip


def _is_wordy(text: str) -> bool:
    return "://" not in text and 2 * sum(map(str.isalpha, text)) > len(text)


SUITS: dict[str, Callable[[str], object]] = {
    "id": lambda text: len(text.split()) == 1 and "://" not in text,
    "price": number_readings,
    "stock": lambda text: number_readings(text) or text.lower() in BOOLEANS,
    "image": lambda text: "." in text and not number_readings(text),
}
ID_WORDS = {"id", "ref", "reference", "code", "key", "no", "nr", "num", "number", "nummer", "uuid", "guid"}
LEAST_DISTINCT = {"id": 0.9, "title": 0.5}


class RoleGuesser:
    def __init__(self, table: Table) -> None:
        self._table = table
        rows = [cells for _, cells in islice(table.rows(), SAMPLE_ROWS)]
        self._rows = len(rows)
        self._values = {
            name: [clean(as_text(cells[name])[:2000]) for cells in rows if name in cells]
            for name in table.headers
        }

    def by_header(self, roles: Mapping[str, str], settled: Collection[str]) -> dict[str, str]:
        """For each open role, the one free column that has a usual name among its words and suitable values."""
        named = {name: _roles_named_in(name) for name in self._free(roles)}
        found = {}
        for role in PRODUCT_ROLES:
            if role not in settled and roles.get(role) in (None, "short_description"):
                fitting = [name for name in named if named[name] == [role] and self._suits(name, role)]
                if len(fitting) == 1:
                    found[role] = fitting[0]
        return found

    def prose(self, roles: Mapping[str, str]) -> str | None:
        """The free column of the longest prose, unless most products share it."""
        words = {
            name: median(sum(map(str.isalpha, text.split())) for text in self._values[name])
            for name in self._free(roles)
            if self._suits(name, "title") and "internal" not in name
        }
        return max(
            (name for name in words if words[name] >= PROSE_WORDS), key=words.__getitem__, default=None
        )

    def likely_id(self, roles: Mapping[str, str]) -> str:
        """By its header too, since a rank or a count of sales is as distinct as an id."""
        named = [name for name in self._free(roles) if ID_WORDS.intersection(name.split("_"))]
        return next((name for name in named if "of" not in name.split("_") and self._suits(name, "id")), "")

    def missing(self, needed: Sequence[str], roles: Mapping[str, str]) -> DataError:
        """Names all that is missing, with the likeliest flags."""
        taken, flags = dict(roles), []
        for role in needed:
            suited = (name for name in self._free(taken) if self._suits(name, role))
            taken[role] = self.likely_id(taken) if role == "id" else next(suited, "")
            flags.append(
                "--column " + shlex.quote(f"{role}={self._table.headers.get(taken[role], 'HEADER')}")
            )
        derive = "\nIf none holds ids, --column id= has them derived." * ("id" in needed)
        return DataError(
            f"No column of {self._table.name} looks like the {' or the '.join(needed)}. Say which is, for "
            f"example with {' '.join(flags)}\n{list_columns(self._table)}{derive}"
        )

    def _free(self, roles: Mapping[str, str]) -> list[str]:
        return [name for name in self._table.headers if name not in roles.values()]

    def _suits(self, name: str, role: str) -> bool:
        values = self._values[name]
        fitting = sum(bool(SUITS.get(role, _is_wordy)(text)) for text in values)
        return 2 * fitting > len(values) and len(set(values)) >= LEAST_DISTINCT.get(role, 0) * self._rows


def _roles_named_in(name: str) -> list[str]:
    return [
        role
        for role, names in PRODUCT_ROLES.items()
        if any(
            f"_{usual}_" in f"_{name}_" and OTHER_MEANINGS.isdisjoint(name.replace(usual, "").split("_"))
            for usual in names
            if usual not in VAGUE_NAMES and usual != "short_description"
        )
    ]
