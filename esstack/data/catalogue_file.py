"""A user's own catalogue file. It is read once to check it whole, and again to load it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from esstack.cleaning import clean
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.id_set import IdSet
from esstack.data.role_guesses import RoleGuesser
from esstack.data.tables.columns import ColumnSurvey, settle
from esstack.data.tables.opening import open_table, require_role
from esstack.data.tables.table import MAX_FIELD_CHARACTERS, MAX_ROW_CHARACTERS, Cells, tidy
from esstack.data.tables.values import as_text
from esstack.data.variants import with_variants_folded
from esstack.errors import DataError
from esstack.field_names import PASSAGE_NAMES, PRODUCT_ROLES, Roles, match_roles
from esstack.progress import log, progress
from esstack.records import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, AttributeType, Product, TextKind

MAX_ID_BYTES = 500
MAX_PROBLEMS_SHOWN = 20
ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+E\+\d+")
LIST_COLUMNS = {"tags", "categories", "colors", "colours", "sizes", "keywords", "collections"}
RESERVED = {"id", "locale", *TEXT_FIELDS}

Indexed = tuple[Mapping[str, AttributeType], Mapping[str, str]]
"""An index's attributes, and the column that had each role when it was built."""


class CatalogueFile:
    def __init__(self, path: Path, selection: Selection, indexed: Indexed | None = None) -> None:
        """With `indexed` the file is an update of that index, and may lack any text."""
        self.selection, self.locale, self.is_update = selection, selection.locale, indexed is not None
        kinds, roles = indexed or ({}, {})
        self._by_content: str | None = None
        self._left_empty: dict[str, str] = {}
        if indexed:
            usual = roles_in_an_update(kinds, roles)
            self.table, self.roles = open_table(path, usual, selection.dialect, selection.columns)
            require_role(self.table, self.roles, "id")
        else:
            self._find_roles(path)
        if self.roles["id"] == "handle" and not self.is_update:
            self.table = with_variants_folded(self.table, self.roles)
        self._text_columns = {role: name for role, name in self.roles.items() if role in TEXT_FIELDS}
        self._attribute_names = self._name_attributes({*self.roles, *filter(roles.get, roles)})
        fixed: dict[str, AttributeType] = {**({"price": "number"} if "price" in self.roles else {}), **kinds}
        surveys = {
            name: ColumnSurvey(name, fixed.get(kept), is_money=kept == "price")
            for name, kept in self._attribute_names.items()
        }
        self._bad_rows, self._repeats, self._unpriced = set[int](), set[int](), set[int]()
        self.size, filled = self._survey(surveys)
        self._columns = settle(
            [surveys[name] for name in surveys if name in filled], self.table, selection.dialect
        )
        self.attributes = {self._attribute_names[name]: column.kind for name, column in self._columns.items()}
        self._field_names = self._attribute_names | {name: role for role, name in self._text_columns.items()}
        log.info(
            "Columns of %s: %s.", path.name, "; ".join(f"{k} -> {v}" for k, v in self.taken_as().items())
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
            self.table.path.name,
            self.products,
            self.size,
            self.selection.locales,
            kind,
            self.attributes,
            columns=self.taken_as(),
            roles=self._left_empty | self.roles,
            skipped=len(self._bad_rows),
        )

    def products(self) -> Iterator[Product]:
        return (product for product, _ in self.changes())

    def changes(self) -> Iterator[tuple[Product, set[str]]]:
        """Each product, and the fields that its row speaks of: a short row or a JSON object may leave some out."""
        for number, cells in self.table.rows():
            if number in self._bad_rows or number in self._repeats:
                continue
            if number in self._unpriced:
                del cells[self.roles["price"]]
            text: dict[str, Any] = {
                role: _text(role, _listed(name, cells.get(name))) for role, name in self._text_columns.items()
            }
            attributes = {
                self._attribute_names[name]: value
                for name, column in self._columns.items()
                if name in cells and (value := column.value(_listed(name, cells[name]), _clean)) is not None
            }
            id = as_text(cells[self.roles["id"]])
            product = Product(id, locale=self.locale, attributes=attributes, **text)
            yield product, {self._field_names[name] for name in cells.spoken_of if name in self._field_names}

    def _find_roles(self, path: Path) -> None:
        """By flag, as in the last ingest, by a usual name, by a word of the header, and last by content."""
        selection = self.selection
        known = {
            role: [*names, selection.remembered.get(role, role) or role]
            for role, names in PRODUCT_ROLES.items()
        }
        self.table, roles = open_table(path, known, selection.dialect, selection.columns)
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
        size, bad_rows, problems, filled = 0, self._bad_rows, list[str](), set[str]()
        with closing(IdSet()) as ids, progress(f"Checking {self.table.path.name}", None) as advance:
            for number, cells in self.table.rows():
                advance(1)
                self._check_size(number, cells)
                problem = self._problem(number, cells, surveys, ids)
                if number in self._repeats:
                    continue
                if problem is None:
                    size += 1
                    filled.update(cells)
                    continue
                bad_rows.add(number)
                if self.selection.skip_bad_rows:
                    log.warning("Skipped %s: %s.", self.table.where(number), problem)
                elif len(problems) < MAX_PROBLEMS_SHOWN:
                    problems.append(f"\n  {self.table.where(number)}: {problem}")
        if problems:
            raise DataError(
                f"{len(bad_rows):,} of {size + len(bad_rows):,} rows cannot be loaded, so nothing was. Mend them, "
                f"or leave them out with --skip-bad-rows:{''.join(problems)}"
            )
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
        if not self.is_update and not any(name in cells for name in self._text_columns.values()):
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
