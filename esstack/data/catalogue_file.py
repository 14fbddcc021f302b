"""A user's own catalogue file. It is read once to check it whole, and again to load it."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from esstack.core import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, AttributeType, Product, TextKind
from esstack.core.errors import DataError
from esstack.core.field_names import PRODUCT_ROLES
from esstack.core.progress import log, progress
from esstack.data.bad_rows import BadRows
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.catalogue_table import CatalogueTable, Indexed, are_passages
from esstack.data.changes import Change, Values, changed, product_with
from esstack.data.cleaning import clean
from esstack.data.derived_ids import DERIVED_ID
from esstack.data.feeds.feed import KINDS
from esstack.data.id_set import IdSet
from esstack.data.tables.columns import Column, ColumnSurvey, settle
from esstack.data.tables.in_memory import Source
from esstack.data.tables.table import MAX_FIELD_CHARACTERS, MAX_ROW_CHARACTERS, Cells, Rows, tidy
from esstack.data.tables.values import as_text, number_readings
from esstack.data.variants import MAX_VARIANTS, PRICES, VISIBILITY

MAX_ID_BYTES = 500
ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+E\+\d+")
LIST_COLUMNS = {"tags", "categories", "colors", "colours", "sizes", "keywords", "collections"}
RESERVED = {"id", "locale", *TEXT_FIELDS}


class CatalogueFile:
    def __init__(self, source: Source, selection: Selection, indexed: Indexed | None = None) -> None:
        """With `indexed` the file is an update of that index, and may lack any text."""
        self.selection, self.locale, self.indexed = selection, selection.locale, indexed
        self.opened = opened = CatalogueTable(source, selection, indexed)
        self.table, self.roles = opened.table, opened.roles
        self.formulas = opened.feed.formulas if opened.feed else []
        self._text_columns = {name: role for role, name in self.roles.items() if role in TEXT_FIELDS}
        self._attribute_names = self._name_attributes()
        self._field_names = self._attribute_names | self._text_columns
        self._surveys = self._start_surveys()
        self.bad_rows = BadRows(self.table, skip=selection.skip_bad_rows)
        self._repeats, self._unpriced = set[int](), set[int]()
        self.size, filled, self.variant_fields = self._survey()
        self._columns = self._settle(filled)
        self.attributes = self._kinds()
        as_feed = f", read as an export of {opened.feed.name}" if opened.feed else ""
        taken = "; ".join(f"{header} -> {meaning}" for header, meaning in self.taken_as().items())
        log.info("Columns of %s%s: %s.", source.name, as_feed, taken)

    def taken_as(self) -> dict[str, str]:
        """What each column was taken for, by its header."""
        meanings = {name: role for role, name in self.roles.items() if name != DERIVED_ID}
        if self.opened.by_content:
            meanings[self.opened.by_content] += " (guessed from its long text)"
        kinds = {field: column.kind.replace("keyword", "text") for field, column in self._columns.items()}
        for name, field in self._attribute_names.items():
            if field in kinds:
                meanings[name] = f"{meanings.get(name, f'kept as {field}')} ({kinds[field]})"
        taken = {header: meanings[name] for name, header in self.table.headers.items() if name in meanings}
        for field, header in self.table.variant_headers.items():
            if field in kinds:
                taken.setdefault(header, f"each variant's {field} ({kinds[field]})")
        return taken

    def catalogue(self) -> Catalogue:
        kind: TextKind = "passages" if are_passages(self.roles) else "products"
        return Catalogue(
            self.table.name,
            self.products,
            self.size,
            self.selection.locales,
            kind,
            self.attributes,
            columns=self.taken_as(),
            roles=self.opened.roles_to_remember,
            skipped=len(self.bad_rows.numbers),
            variant_fields=self.variant_fields,
            feed=self.opened.feed.name if self.opened.feed else "",
        )

    def products(self) -> Iterator[Product]:
        for number, cells in self.good_rows():
            if self.formulas or cells.variants:
                change = self.change(number, cells)
                yield changed(Product(change.id, locale=self.locale), change, self.formulas)
            else:
                values = {field: value for field, value in self._values(cells).items() if value is not None}
                yield product_with(as_text(cells[self.roles["id"]]), self.locale, values)

    def change(self, number: int, cells: Cells) -> Change:
        """Of the fields that the row speaks of: a short row or a JSON object may leave some out."""
        variants = [
            {field: self._value(field, variant.get(field)) for field in variant.spoken_of}
            for _, variant in cells.variants
        ]
        id = as_text(cells[self.roles["id"]])
        return Change(id, self._values(cells), variants, number, cells.of_given_variants)

    def good_rows(self) -> Rows:
        for number, cells in self.table.rows():
            if number in self._unpriced:
                for part in (cells, *(variant for _, variant in cells.variants)):
                    for name in part.keys() & {*PRICES, self.roles.get("price")}:
                        if not number_readings(as_text(part[name])):
                            del part[name]
            if number not in self.bad_rows.numbers and number not in self._repeats:
                yield number, cells

    def _values(self, cells: Cells) -> Values:
        values = {}
        for name in cells.spoken_of:
            if field := self._field_names.get(name):
                cell = _listed(name, cells.get(name))
                values[field] = (
                    _text(field, cell) or None if field in TEXT_FIELDS else self._value(field, cell)
                )
        return values

    def _value(self, field: str, cell: Any) -> Any:
        return None if cell is None else self._columns[field].value(cell, _clean)

    def _name_attributes(self) -> dict[str, str]:
        """Each kept column's name in the index, which must not hide one of esstack's own fields."""
        roles = {name: role for role, name in self.roles.items()}
        held = self.indexed.roles if self.indexed else {}
        taken = {*RESERVED, *self.roles, *filter(held.get, held)}
        return {
            name: roles.get(name) or (f"{name}_column" if name in taken else name)
            for name in self.table.headers
            if roles.get(name) not in RESERVED
        }

    def _start_surveys(self) -> dict[str, ColumnSurvey]:
        """By field, since a product and its variants must agree on what one holds."""
        fixed: dict[str, AttributeType] = {"color": "keyword"}
        if "price" in self.roles or "price" in self.table.variant_headers:
            fixed["price"] = "number"
        fixed |= {**self.table.kinds, **(self.indexed.attributes if self.indexed else {})}
        names = {field: name for name, field in self._attribute_names.items()}
        names |= {field: f"variants._{field}" for field in self.table.variant_headers if field not in names}
        money = PRICES if self.formulas else ("price",)
        return {
            field: ColumnSurvey(name, fixed.get(field), is_money=field in money)
            for field, name in names.items()
        }

    def _header(self, field: str) -> str:
        return self.table.headers.get(self._surveys[field].name) or self.table.variant_headers[field]

    def _settle(self, filled: set[str]) -> dict[str, Column]:
        surveys = {field: survey for field, survey in self._surveys.items() if field in filled}
        table = replace(
            self.table, headers={survey.name: self._header(field) for field, survey in surveys.items()}
        )
        columns = settle(list(surveys.values()), table, self.selection.dialect)
        return {field: columns[survey.name] for field, survey in surveys.items()}

    def _kinds(self) -> dict[str, AttributeType]:
        kinds = {field: column.kind for field, column in self._columns.items() if field not in TEXT_FIELDS}
        for formula in self.formulas:
            if formula.field not in TEXT_FIELDS and not self._surveys.keys().isdisjoint(formula.sources):
                kinds[formula.field] = KINDS[formula.field]
        return kinds

    def _survey(self) -> tuple[int, set[str], list[str]]:
        """The count of good rows, the fields that hold anything, and those of them that variants have."""
        size, filled, varying = 0, set[str](), set[str]()
        with closing(IdSet()) as ids, progress(f"Checking {self.table.name}", None) as advance:
            for number, cells in self.table.rows():
                advance(1)
                self._check_size(number, cells)
                problem = cells.problem or self._problem(number, cells, ids)
                if number in self._repeats:
                    continue
                if problem is None:
                    size += 1
                    filled.update(cells)
                    varying.update(*(variant for _, variant in cells.variants))
                else:
                    self.bad_rows.add(number, problem)
        if cut_off := self.opened.cut_off:
            self.bad_rows.add(cut_off.number, cut_off.problem)
        self.bad_rows.raise_unless_skipped(size)
        if self._repeats:
            log.warning(
                "Rows passed over as exact repeats of an earlier one: %s, the first being %s.",
                f"{len(self._repeats):,}", self.table.where(min(self._repeats)),
            )  # fmt: skip
        fields = {field for name, field in self._attribute_names.items() if name in filled} | varying
        varying |= {formula.field for formula in self.formulas if varying.intersection(formula.sources)}
        return size, fields, sorted(varying - {"image", *VISIBILITY})

    def _problem(self, number: int, cells: Cells, ids: IdSet) -> str | None:
        id = as_text(cells.get(self.roles["id"], ""))
        if not id:
            return "the id is missing"
        if len(id.encode()) > MAX_ID_BYTES:
            return f"the id is over the limit of {MAX_ID_BYTES} bytes"
        if ROUNDED_BY_A_SPREADSHEET.fullmatch(id):
            return f"the id '{id}' was rounded by a spreadsheet; export that column as text"
        if not self.indexed and (
            cells.lacks or not any(_clean(cells.get(name)) for name in self._text_columns)
        ):
            return f"'{id}' {cells.lacks or 'has no title or other text'}"
        if len(cells.variants) > MAX_VARIANTS:
            return f"'{id}' is over the limit of {MAX_VARIANTS:,} variants"
        bad_price = None
        for field, problem in self._misfits(number, cells):
            if field not in PRICES or not self._may_drop_prices():
                return problem
            bad_price = problem
        digest = hash(repr((sorted(cells.items()), [variant for _, variant in cells.variants])))
        # An update may give each of a product's variants a row.
        key = f"{id}\t{cells.get('sku', '')}" if self.indexed and self.indexed.variant_fields else id
        if (earlier := ids.add(key, number, digest)) is not None:
            if not ids.came_with(key, digest):
                return self._repeated(id, f"{self.table.unit} {earlier}")
            self._repeats.add(number)
        elif bad_price:
            self._unpriced.add(number)
            log.warning("Kept '%s' without its price (%s): %s.", id, self.table.where(number), bad_price)
        return None

    def _repeated(self, id: str, earlier: str) -> str:
        if self.roles["id"] == DERIVED_ID:
            return (
                f"only such values as price or stock tell it from {earlier}, so the file needs an id column"
            )
        return f"the id '{id}' is repeated from {earlier}"

    def _misfits(self, number: int, cells: Cells) -> Iterator[tuple[str, str]]:
        """Shows each cell to its survey. Gives the field and the problem of those that are not of its kind."""
        filled = [
            (number, field, _listed(name, cells[name]))
            for name, field in self._attribute_names.items()
            if name in cells
        ]
        filled += [(row, field, cell) for row, variant in cells.variants for field, cell in variant.items()]
        for row, field, cell in filled:
            if not (survey := self._surveys[field]).see(row, cell):
                place = f" in {self.table.unit} {row}" * (row != number)
                yield field, f"{self._header(field)} '{as_text(cell)[:60]}'{place} is not a {survey.fixed}"

    def _may_drop_prices(self) -> bool:
        """A column that esstack only took for the price must not stop an ingest. An update keeps the old price."""
        named = (
            "price" in self.selection.columns or self.roles.get("price", "price") in PRODUCT_ROLES["price"]
        )
        return not self.indexed and (self.selection.skip_bad_rows or not named)

    def _check_size(self, number: int, cells: Cells) -> None:
        sizes = [
            len(as_text(cell)) for part in (cells, *(v for _, v in cells.variants)) for cell in part.values()
        ]
        if max(sizes, default=0) > MAX_FIELD_CHARACTERS or sum(sizes) > MAX_ROW_CHARACTERS:
            raise DataError(
                f"{self.table.where(number)} is over the limit of {MAX_FIELD_CHARACTERS:,} characters a field "
                f"or {MAX_ROW_CHARACTERS:,} a row."
            )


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
