"""A user's own catalogue file. It is read once to check it whole, and again to load it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from esstack.core import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, AttributeType, Product, TextKind
from esstack.core.errors import DataError
from esstack.core.field_names import PASSAGE_NAMES, PRODUCT_ROLES, Roles, match_roles
from esstack.core.progress import log, progress
from esstack.data.bad_rows import BadRows
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.id_set import IdSet
from esstack.data.role_guesses import RoleGuesser
from esstack.data.tables.columns import ColumnSurvey, settle
from esstack.data.tables.in_memory import Source
from esstack.data.tables.opening import open_table, require_role
from esstack.data.tables.table import (
    MAX_FIELD_CHARACTERS,
    MAX_ROW_CHARACTERS,
    Cells,
    CutOffError,
    Rows,
    Table,
    tidy,
)
from esstack.data.tables.values import as_text
from esstack.data.variants import left_out_variants, speaks_of_variants, with_variants_folded

MAX_ID_BYTES = 500
LOOKUP_SIZE = 500
ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+E\+\d+")
LIST_COLUMNS = {"tags", "categories", "colors", "colours", "sizes", "keywords", "collections"}
RESERVED = {"id", "locale", *TEXT_FIELDS}

Indexed = tuple[Mapping[str, AttributeType], Mapping[str, str]]
"""An index's attributes, and the column that had each role when it was built."""


class CatalogueFile:
    table: Table

    def __init__(self, source: Source, selection: Selection, indexed: Indexed | None = None) -> None:
        """With `indexed` the file is an update of that index, and may lack any text."""
        self.selection, self.locale, self.is_update = selection, selection.locale, indexed is not None
        kinds, roles = indexed or ({}, {})
        self._by_content: str | None = None
        self._left_empty: dict[str, str] = {}
        self._indexed_roles = roles
        self._cut_off: CutOffError | None = None
        if indexed:
            self.roles = self._open(source, roles_in_an_update(kinds, roles))
            require_role(self.table, self.roles, "id")
        else:
            self._find_roles(source)
        if "handle" in (self.roles["id"], roles.get("id")):
            self.table = with_variants_folded(self.table, self.roles)
        self._text_columns = {role: name for role, name in self.roles.items() if role in TEXT_FIELDS}
        self._attribute_names = self._name_attributes({*self.roles, *filter(roles.get, roles)})
        fixed: dict[str, AttributeType] = {**({"price": "number"} if "price" in self.roles else {}), **kinds}
        surveys = {
            name: ColumnSurvey(name, fixed.get(kept), is_money=kept == "price")
            for name, kept in self._attribute_names.items()
        }
        self._bad_rows = BadRows(self.table, skip=selection.skip_bad_rows)
        self._repeats, self._unpriced = set[int](), set[int]()
        self.size, filled = self._survey(surveys)
        self._columns = settle(
            [surveys[name] for name in surveys if name in filled], self.table, selection.dialect
        )
        self.attributes = {self._attribute_names[name]: column.kind for name, column in self._columns.items()}
        self._field_names = self._attribute_names | {name: role for role, name in self._text_columns.items()}
        log.info(
            "Columns of %s: %s.", source.name, "; ".join(f"{k} -> {v}" for k, v in self.taken_as().items())
        )

    def taken_as(self) -> dict[str, str]:
        """What each column was taken for, by its header."""
        meanings = {name: role for role, name in self.roles.items()}
        if self._by_content:
            meanings[self._by_content] += " (guessed from its long text)"
        for name, column in self._columns.items():
            kind = column.kind.replace("keyword", "text" if name in meanings else "text, not searched")
            meanings[name] = (
                f"{meanings[name]} ({kind})"
                if name in meanings
                else f"kept as {self._attribute_names[name]} ({kind})"
            )
        return {header: meanings[name] for name, header in self.table.headers.items() if name in meanings}

    def catalogue(self) -> Catalogue:
        kind: TextKind = "passages" if _are_passages(self.roles) else "products"
        return Catalogue(
            self.table.name,
            self.products,
            self.size,
            self.selection.locales,
            kind,
            self.attributes,
            columns=self.taken_as(),
            roles=self._left_empty | self.roles,
            skipped=len(self._bad_rows.numbers),
        )

    def products(self) -> Iterator[Product]:
        return (product for product, _ in self.changes())

    def changes(self) -> Iterator[tuple[Product, set[str]]]:
        """Each product, and the fields that its row speaks of: a short row or a JSON object may leave some out."""
        for _, cells in self._good_rows():
            yield self._product(cells), self._fields_spoken_of(cells)

    def set_aside(self, ids: set[str], problem: str) -> None:
        """Makes bad rows of these products' rows. `check_against` raises for them, with those that it finds."""
        for number, cells in self._good_rows():
            if (id := as_text(cells[self.roles["id"]])) in ids:
                self._bad_rows.add(number, f"'{id}' {problem}")
                self.size -= 1

    def check_against(self, held: Callable[[Sequence[Product]], Mapping[str, Product]]) -> None:
        """Finds the rows of an update that would damage a product. `held` gives the index's versions, by id."""
        risky = (
            (number, cells, self._product(cells))
            for number, cells in self._good_rows()
            if speaks_of_variants(cells) or self._empties_text(cells)
        )
        while page := list(islice(risky, LOOKUP_SIZE)):
            found = held([new for _, _, new in page])
            for number, cells, new in page:
                if new.id in found and (problem := self._damage(found[new.id], new, cells)):
                    self._bad_rows.add(number, problem)
                    self.size -= 1
        self._bad_rows.raise_unless_skipped(self.size)

    def _empties_text(self, cells: Cells) -> bool:
        columns = self._text_columns.values()
        return any(name in cells.spoken_of and not _clean(cells.get(name)) for name in columns)

    def _damage(self, old: Product, new: Product, cells: Cells) -> str | None:
        if speaks_of_variants(cells) and (gap := left_out_variants(old, new, cells, self._indexed_roles)):
            return (
                f"'{old.id}' {gap}. An update replaces all of a product's variants, so give a row for each, or no "
                "variant's column. To remove a variant, ingest the catalogue again"
            )
        given = self._fields_spoken_of(cells)
        loses_title = old.title and "title" in given and not (new.title or new.description)
        if loses_title or not any(getattr(new if name in given else old, name) for name in TEXT_FIELDS):
            lost = "title" if loses_title else "text"
            return f"'{old.id}' would be left with no {lost}, since an empty cell erases"
        return None

    def _good_rows(self) -> Rows:
        for number, cells in self.table.rows():
            if number in self._unpriced:
                del cells[self.roles["price"]]
            if number not in self._bad_rows.numbers and number not in self._repeats:
                yield number, cells

    def _product(self, cells: Cells) -> Product:
        text: dict[str, Any] = {
            role: _text(role, _listed(name, cells.get(name))) for role, name in self._text_columns.items()
        }
        attributes = {
            self._attribute_names[name]: value
            for name, column in self._columns.items()
            if name in cells and (value := column.value(_listed(name, cells[name]), _clean)) is not None
        }
        return Product(as_text(cells[self.roles["id"]]), locale=self.locale, attributes=attributes, **text)

    def _fields_spoken_of(self, cells: Cells) -> set[str]:
        return {self._field_names[name] for name in cells.spoken_of if name in self._field_names}

    def _open(self, source: Source, usual: Roles) -> dict[str, str]:
        """Returns the roles found. A last row that was cut off is set aside, to be counted among the bad rows."""
        table, roles = open_table(source, usual, self.selection.dialect, self.selection.columns)

        def whole_rows() -> Rows:
            try:
                yield from table.rows()
            except CutOffError as error:
                self._cut_off = error

        self.table = replace(table, rows=whole_rows)
        return roles

    def _find_roles(self, source: Source) -> None:
        """By flag, as in the last ingest, by a usual name, by a word of the header, and last by content."""
        selection = self.selection
        known = {
            role: [*names, selection.remembered.get(role, role) or role]
            for role, names in PRODUCT_ROLES.items()
        }
        roles = self._open(source, known)
        chosen = {role: roles.get(role, "") for role in selection.columns}
        free = {"", *self.table.headers.keys() - chosen.values()}
        chosen = {role: name for role, name in selection.remembered.items() if name in free} | chosen
        self._left_empty = {role: name for role, name in chosen.items() if not name}
        self.roles = roles = match_roles(list(self.table.headers), PRODUCT_ROLES, chosen)
        needed = ["id"] if "description" in roles else ["id", "title"]
        guesser = RoleGuesser(self.table)
        settled = {*chosen, *(PRODUCT_ROLES.keys() - {"id"} if _are_passages(roles) else ())}
        roles |= guesser.by_header(roles, settled)
        if missing := [role for role in needed if role not in roles]:
            raise guesser.missing(missing, roles)
        if "description" not in {*roles, *chosen} and (prose := guesser.prose(roles)):
            roles["description"] = self._by_content = prose

    def _name_attributes(self, used_roles: set[str]) -> dict[str, str]:
        """Each kept column's name in the index, which must not hide one of esstack's own fields."""
        roles = {name: role for role, name in self.roles.items()}
        taken = RESERVED | used_roles
        return {
            name: roles.get(name) or (f"{name}_column" if name in taken else name)
            for name in self.table.headers
            if roles.get(name) not in RESERVED
        }

    def _survey(self, surveys: Mapping[str, ColumnSurvey]) -> tuple[int, set[str]]:
        """The count of good rows, and the columns that hold anything."""
        size, filled = 0, set[str]()
        with closing(IdSet()) as ids, progress(f"Checking {self.table.name}", None) as advance:
            for number, cells in self.table.rows():
                advance(1)
                self._check_size(number, cells)
                problem = self._problem(number, cells, surveys, ids)
                if number in self._repeats:
                    continue
                if problem is None:
                    size += 1
                    filled.update(cells)
                else:
                    self._bad_rows.add(number, problem)
        if self._cut_off:
            self._bad_rows.add(self._cut_off.number, self._cut_off.problem)
        self._bad_rows.raise_unless_skipped(size)
        if self._repeats:
            log.warning(
                "Rows passed over as exact repeats of an earlier one: %s, the first being %s.",
                f"{len(self._repeats):,}", self.table.where(min(self._repeats)),
            )  # fmt: skip
        return size, filled

    def _problem(
        self, number: int, cells: Cells, surveys: Mapping[str, ColumnSurvey], ids: IdSet
    ) -> str | None:
        id = as_text(cells.get(self.roles["id"], ""))
        if not id:
            return "the id is missing"
        if len(id.encode()) > MAX_ID_BYTES:
            return f"the id is over the limit of {MAX_ID_BYTES} bytes"
        if ROUNDED_BY_A_SPREADSHEET.fullmatch(id):
            return f"the id '{id}' was rounded by a spreadsheet; export that column as text"
        if not self.is_update and not any(_clean(cells.get(name)) for name in self._text_columns.values()):
            return f"'{id}' has no title or other text"
        digest, bad_price = hash(repr(sorted(cells.items()))), None
        for name, survey in surveys.items():
            if name in cells and not survey.see(number, _listed(name, cells[name])):
                problem = f"{self.table.headers[name]} '{as_text(cells[name])[:60]}' is not a {survey.fixed}"
                if name != self.roles.get("price") or not self._may_drop_prices():
                    return problem
                bad_price = problem
        if (earlier := ids.add(id, number, digest)) is not None:
            if not ids.came_with(id, digest):
                return f"the id '{id}' is repeated from {self.table.unit} {earlier}"
            self._repeats.add(number)
        elif bad_price:
            self._unpriced.add(number)
            log.warning("Kept '%s' without its price (%s): %s.", id, self.table.where(number), bad_price)
        return None

    def _may_drop_prices(self) -> bool:
        """A column that esstack only took for the price must not stop an ingest. An update keeps the old price."""
        named = "price" in self.selection.columns or self.roles["price"] in PRODUCT_ROLES["price"]
        return not self.is_update and (self.selection.skip_bad_rows or not named)

    def _check_size(self, number: int, cells: Cells) -> None:
        sizes = [len(as_text(cell)) for cell in cells.values()]
        if max(sizes) > MAX_FIELD_CHARACTERS or sum(sizes) > MAX_ROW_CHARACTERS:
            raise DataError(
                f"{self.table.where(number)} is over the limit of {MAX_FIELD_CHARACTERS:,} characters a field "
                f"or {MAX_ROW_CHARACTERS:,} a row."
            )


def roles_in_an_update(kinds: Mapping[str, AttributeType], roles: Mapping[str, str]) -> Roles:
    """A column keeps the role that it had, and no other column takes that role just by its usual name."""
    hidden = {name.removesuffix("_column") for name in kinds if name.endswith("_column")}
    return {
        role: [roles[role], *({role} - hidden)]
        if roles.get(role)
        else [name for name in names if name == role or name not in kinds]
        for role, names in PRODUCT_ROLES.items()
    }


def _are_passages(roles: Mapping[str, str]) -> bool:
    return roles.get("description") in PASSAGE_NAMES and not {"price", "brand"} & set(roles)


def read_catalogue_file(path: Path, selection: Selection) -> Catalogue | None:
    return None if path.is_dir() else CatalogueFile(path, selection).catalogue()


def _listed(name: str, cell: Any) -> Any:
    return tidy(re.split(r"[,;|]", clean(cell))) if name in LIST_COLUMNS and isinstance(cell, str) else cell


def _text(role: str, cell: Any) -> str:
    return (
        LIST_SEPARATOR.join(map(_clean, cell))
        if role in LIST_FIELDS and isinstance(cell, list)
        else _clean(cell)
    )


def _clean(cell: Any) -> str:
    return "" if cell is None else clean(as_text(cell))
