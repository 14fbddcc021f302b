"""Finds the product that each row of an update is for, and the rows that would damage one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

from esstack.core import TEXT_FIELDS, Product
from esstack.core.progress import log
from esstack.data.catalogue_file import CatalogueFile
from esstack.data.catalogue_table import TO_HOLD_VARIANTS, Indexed
from esstack.data.changes import Change, UnknownVariantError, changed, for_a_variant
from esstack.data.folded_rows import FoldedCells, left_out_variants, speaks_of_variants
from esstack.data.row_groups import RowGroups
from esstack.data.tables.table import Cells
from esstack.data.variants import OWN_TEXT, listed, varying_fields

LOOKUP_SIZE = 500


class Holdings(Protocol):
    def held(self, ids: Sequence[str], locale: str) -> Mapping[str, Product]: ...

    def holding(self, field: str, values: Sequence[str], locale: str) -> list[Product]:
        """The products that have one of these values."""


class BadRowError(Exception):
    pass


class UpdateFile:
    """Raises for the bad rows, unless they are skipped."""

    def __init__(self, file: CatalogueFile, indexed: Indexed, index: Holdings) -> None:
        self._file, self._indexed, self._index = file, indexed, index
        self._good_rows, self._rows_with_unused_text = 0, 0
        self.variant_fields: set[str] = set()
        """Of the products as they will be."""
        self.changes = RowGroups((change.id, change) for change in self._good_changes())
        """Grouped by product."""
        file.bad_rows.raise_unless_skipped(self._good_rows)
        if self._rows_with_unused_text:
            log.warning(
                "A variant has no title or other text of its own, so that of %s rows is passed over. To change a "
                "product's, name the product by its id.",
                f"{self._rows_with_unused_text:,}",
            )

    def applied(self, product: Product, changes: Sequence[Change]) -> Product:
        for change in changes:
            product = changed(product, change, self._file.formulas)
        return product

    def _good_changes(self) -> Iterator[Change]:
        file = self._file
        rows = ((cells, file.change(number, cells)) for number, cells in file.good_rows())
        while page := list(islice(rows, LOOKUP_SIZE)):
            ids = [change.id for cells, change in page if self._depends_on_the_index(cells, change)]
            held = {} if file.opened.by_sku else self._index.held(ids, file.locale)
            owners = self._owners([id for id in ids if id not in held])
            for cells, change in page:
                try:
                    old = held.get(change.id)
                    if change.id in owners:
                        old, change = self._located(change, owners[change.id])
                    self._check(old, change, cells)
                except (BadRowError, UnknownVariantError) as problem:
                    file.bad_rows.add(change.row, f"'{change.id}' {problem}")
                else:
                    self._good_rows += 1
                    yield change

    def _depends_on_the_index(self, cells: Cells, change: Change) -> bool:
        text = [change.values[name] for name in TEXT_FIELDS if name in change.values]
        has_variants = self._indexed.variant_fields or change.variants or speaks_of_variants(cells)
        return bool(has_variants or self._file.opened.by_sku) or not (text and all(text))

    def _owners(self, codes: Sequence[str]) -> dict[str, list[tuple[Product, str]]]:
        """For each code that is no product's id, the products that have it, and under which field."""
        by_sku, found = self._file.opened.by_sku, dict[str, list[tuple[Product, str]]]()
        of_variants = [field for field in ("variant_id", "sku") if field in self._indexed.variant_fields]
        for field in ["sku"] if by_sku else of_variants:
            wanted = set(codes) - found.keys()
            for product in self._index.holding(field, sorted(wanted), self._file.locale):
                own = listed(product.attributes.get(field)) if by_sku else []
                for code in wanted.intersection([*own, *(each.get(field) for each in product.variants)]):
                    found.setdefault(code, []).append((product, field))
        return found

    def _located(self, change: Change, owners: Sequence[tuple[Product, str]]) -> tuple[Product, Change]:
        if len(owners) > 1:
            ids = ", ".join(sorted(product.id for product, _ in owners)[:5])
            raise BadRowError(f"is the SKU of several products ({ids}); add a column with the product's id")
        ((product, field),) = owners
        if change.variants or all(each.get(field) != change.id for each in product.variants):
            return product, replace(change, id=product.id)
        change = for_a_variant(replace(change, values=change.values | {field: change.id}), product)
        self._rows_with_unused_text += any(change.values.values())
        return product, replace(change, values={})

    def _check(self, old: Product | None, change: Change, cells: Cells) -> None:
        new = self.applied(old or Product(change.id), [change])
        if old is None and self._file.opened.by_sku:
            raise BadRowError("is not a SKU in the index; correct it, or give the product's id to add it")
        if old is None and not any(map(change.values.get, OWN_TEXT)):
            raise BadRowError(cells.lacks or "is not in the index; correct the id, or give a title to add it")
        if old and speaks_of_variants(cells):
            self._refuse_some_variants(old, self.applied(Product(old.id), [change]), cells)
        loses_title = old and old.title and not (new.title or change.values.get("description"))
        if loses_title or not new.text():
            raise BadRowError(
                f"would be left with no {'title' if loses_title else 'text'}, since an empty cell erases"
            )
        self.variant_fields.update(varying_fields(new.variants))

    def _refuse_some_variants(self, old: Product, given: Product, cells: FoldedCells) -> None:
        if gap := left_out_variants(old, given, cells, self._indexed.roles):
            fix = TO_HOLD_VARIANTS.removesuffix(".")
            raise BadRowError(f"{gap}. Give a row for each, or no variant's column. {fix}")
