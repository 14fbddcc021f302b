"""Adds, changes and deletes products in place."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from esstack.core import AttributeType, Product, as_tuple
from esstack.core.errors import UsageError
from esstack.core.settings import Settings
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile
from esstack.data.catalogue_table import Indexed, roles_in_an_update
from esstack.data.id_files import read_ids
from esstack.data.tables.in_memory import Source, TableSource, as_source
from esstack.data.tables.table import Dialect
from esstack.data.update_file import UpdateFile
from esstack.data.variants import OWN_TEXT
from esstack.index import builds
from esstack.index.building.backfill import backfill_variants
from esstack.index.building.comparison import held_products
from esstack.index.building.ingest import add_up
from esstack.index.building.kept_settings import VALUE_SETTINGS, KeptSettings
from esstack.index.building.lease import ConflictError, changing, require_no_lease
from esstack.index.building.searched_attributes import searched_attributes
from esstack.index.building.writer import ChunkWriter, WriteCounts, chunks
from esstack.index.builds import Build
from esstack.index.bulk import Versions, write_documents
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.mappings import (
    PRODUCT_FIELDS,
    combine_hashes,
    field_mappings,
    product_hash,
    to_product,
)
from esstack.index.opening import missing_index
from esstack.index.reading import get_documents, get_sources, scan
from esstack.index.requests import all_of
from esstack.index.terms import term_mappings
from esstack.models.model_cache import ModelCache
from esstack.models.text import model_text

CONFLICT_TRIES = 5
MAX_NOT_FOUND_NAMED = 5

Edit = tuple[Product, Callable[[Product], Product] | None]
"""A product, and what makes it from the index's version or from an empty one. With None it is taken whole."""


@dataclass
class UpdateReport:
    index: str
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    deleted: int = 0
    not_found: int = 0
    embedded: int = 0
    products: int = 0
    first_not_found: list[str] = field(default_factory=list)
    """The ids of the first few that were not found."""

    def add_not_found(self, ids: Sequence[str]) -> None:
        self.not_found += len(ids)
        self.first_not_found = [*self.first_not_found, *ids][:MAX_NOT_FOUND_NAMED]


class IndexEditor:
    """Every step is safe to repeat, so an edit that was cut short is finished by running it again.

    `confirm` gives the build as it now is, or raises if a write to it might not last. It is asked between reading
    a page and writing it on condition that it is as read, so an editor that was paused overwrites nothing newer.
    """

    def __init__(
        self,
        client: Client,
        build: Build,
        settings: Settings,
        models: ModelCache,
        confirm: Callable[[], Build],
        record_changes: Mapping[str, Any] | None = None,
    ) -> None:
        self.client, self.build, self._settings, self._models = client, build, settings, models
        self._confirm, self._record_changes = confirm, record_changes or {}
        self.report = UpdateReport(build.record.name)
        self.has_written = False
        self._placeholder = secrets.token_hex(8)
        self._data_hash = "" if build.record.editing else build.record.data_hash
        """Empty once it can only be found by reading every product's."""

    def locale(self, wanted: str) -> str:
        recipe = self.build.record.recipe
        if not wanted and len(recipe.locales) > 1:
            raise UsageError(
                f"This index holds the locales {', '.join(recipe.locales)}. Name one with --locale."
            )
        return recipe.locale_for(wanted)

    def dialect(self, file: Source, locale: str) -> Dialect:
        kept = KeptSettings.of(self._settings, self.build.record.given or {}, VALUE_SETTINGS)
        kept.announce(self.report.index, VALUE_SETTINGS)
        return kept.dialect(file, locale)

    def add_fields(
        self,
        attributes: Mapping[str, AttributeType],
        sample: Iterable[Product],
        variant_fields: Iterable[str] = (),
    ) -> None:
        """Maps those that are new. `sample` shows which of them are to be searched."""
        held = self.build.record.recipe
        new = {name: kind for name, kind in attributes.items() if name not in held.attributes}
        varying = sorted(set(variant_fields).difference(held.variant_fields))
        if not (new or varying):
            return
        searched = searched_attributes(sample, new) if held.kind == "products" and held.format > 1 else ()
        self._read_record()
        held = self.build.record.recipe
        recipe = held.model_copy(
            update={
                "attributes": new | held.attributes,
                "variant_fields": (*held.variant_fields, *varying),
                "searched_attributes": (*held.searched_attributes, *searched),
            }
        )
        terms = {"terms": {"properties": term_mappings(recipe)}} if recipe.text_attributes else {}
        self.client.indices.put_mapping(index=self.build.index, properties=field_mappings(recipe) | terms)
        self._read_record()

    def held(self, ids: Sequence[str], locale: str) -> dict[str, Product]:
        keys = [self.build.record.recipe.document_id(id, locale) for id in ids]
        found = get_sources(self.client, self.build.index, keys, PRODUCT_FIELDS)
        return {source["id"]: to_product(source) for source in found.values()}

    def holding(self, field: str, values: Sequence[str], locale: str) -> list[Product]:
        if not values:
            return []
        self.client.indices.refresh(index=self.build.index)  # For what an update that was cut short added.
        query = all_of([{"terms": {f"attributes.{field}": values}}, {"term": {"locale": locale}}])
        hits = scan(self.client, self.build.index, query=query, source=PRODUCT_FIELDS)
        return [to_product(hit["_source"]) for hit in hits]

    def upsert(self, changes: Iterable[Edit], total: int) -> None:
        embedding = self.build.record.recipe.embedding
        encoder = self._models.encoder(self._settings.encoder or embedding.model)
        embedding.check(encoder.info.name, encoder.info.weights_hash, encoder.encode)
        writer = ChunkWriter(self.client, self.build, encoder, self._settings)
        tallies = (self._upsert_page(page, writer) for page in chunks(changes))
        self.report.embedded += add_up(tallies, f"Updating {self.report.index}", total).embedded

    def delete(self, keys: Iterable[str]) -> None:
        """By document id."""
        for page in chunks(keys):
            deleted = self._delete_page(page)
            self.report.deleted += len(deleted)
            self.report.add_not_found([self._id(key) for key in page if key not in deleted])

    def finish(self) -> None:
        """A rebuild that takes its lease after this last confirmation comes after the whole edit."""
        self.report.products = builds.count_documents(self.client, self.build.index)
        self._read_record()
        data_hash = self._data_hash
        if not data_hash:
            data_hash = combine_hashes(hash for *_, hash in held_products(self.client, self.build.index))
            self._read_record()
        self._save_record(products=self.report.products, data_hash=data_hash, editing=False)

    def _delete_page(self, keys: Sequence[str], tries: int = CONFLICT_TRIES) -> set[str]:
        found = get_documents(self.client, self.build.index, keys, ["hash"])
        self._before_writing(removed=[document["_source"]["hash"] for document in found.values()])
        try:
            alias = builds.write_alias(self.build.index)
            write_documents(self.client, alias, dict.fromkeys(found), _versions(found))
        except RefusedError as refusal:
            if refusal.status != 409 or not tries:
                raise
            self._data_hash = ""
            self._delete_page(keys, tries - 1)
        return set(found)

    def _upsert_page(
        self, page: Sequence[Edit], writer: ChunkWriter, tries: int = CONFLICT_TRIES
    ) -> WriteCounts:
        keys = [self._key(product) for product, _ in page]
        found = get_documents(self.client, self.build.index, keys, [*PRODUCT_FIELDS, "hash", "vector"])
        style = self.build.record.recipe.text_style
        products, replaced, known, gone = [], [], {}, []
        for key, (product, edit) in zip(keys, page, strict=True):
            if held := found.get(key, {}).get("_source"):
                old = to_product(held)
                product = edit(old) if edit else product
                if product_hash(product) == held["hash"]:
                    continue
                replaced.append(held["hash"])
                if "vector" in held:
                    known[model_text(old, style)] = held["vector"]
            elif edit and not (product := edit(product)).text(
                OWN_TEXT
            ):  # Deleted since the file was checked.
                gone.append(product.id)
                continue
            products.append(product)
        self._before_writing(removed=replaced, added=[product_hash(product) for product in products])
        try:
            tally = writer(products, known, _versions(found))
        except RefusedError as refusal:
            if refusal.status != 409 or not tries:
                raise
            # Someone else changed a product since it was read: merge into their version.
            self._data_hash = ""
            return self._upsert_page(page, writer, tries - 1)
        self.report.unchanged += len(page) - len(products) - len(gone)
        self.report.add_not_found(gone)
        self.report.changed += len(replaced)
        self.report.added += len(products) - len(replaced)
        return replace(tally, read=len(page))

    def _before_writing(self, removed: Sequence[str], added: Sequence[str] = ()) -> None:
        """The stored hash becomes one that no other content has, so that a kill cannot leave a wrong one."""
        if not (removed or added):
            return
        self._read_record()
        self.has_written = True
        if self.build.record.data_hash != self._placeholder:
            self._save_record(data_hash=self._placeholder, editing=True)
        if self._data_hash:
            self._data_hash = combine_hashes([self._data_hash, *added, *(f"-{part}" for part in removed)])

    def _read_record(self) -> None:
        now = self._confirm()
        if now.record.data_hash != self.build.record.data_hash:  # Another edit ran meanwhile.
            self._data_hash = ""
        self.build = now

    def _save_record(self, **changes: Any) -> None:
        edited = self.build.record.edited or self.has_written
        changes |= {"complete": True, "edited": edited, **self._record_changes}
        self.build = builds.save_record(self.client, self.build, **changes)

    def _key(self, product: Product) -> str:
        return self.build.record.recipe.document_id(product.id, product.locale)

    def _id(self, key: str) -> str:
        return key.partition(":")[2] if len(self.build.record.recipe.locales) > 1 else key


@contextmanager
def editing(name: str, client: Client, settings: Settings, models: ModelCache) -> Iterator[IndexEditor]:
    """Takes no lease, so that edits from several machines run side by side, but gives way to one."""
    with changing(name, settings.home) as home_id:
        require_no_lease(client, name, home_id)
        build = builds.serving_build(client, name)
        if build is None:
            raise missing_index(client, name)
        began_with = build.index, build.record.copies

        def not_overtaken() -> Build:
            require_no_lease(client, name, home_id)  # First, or a rebuild could end between the two looks.
            now = builds.serving_build(client, name)
            if now is None or (now.index, now.record.copies) != began_with:
                raise ConflictError(f"'{name}' was replaced by another command meanwhile. Run this again.")
            return now

        editor = IndexEditor(client, build, settings, models, not_overtaken)
        try:
            yield editor
            editor.finish()
        except ConflictError as conflict:
            outcome = (
                "What was written so far may not last." if editor.has_written else "Nothing was changed."
            )
            raise ConflictError(f"{conflict} {outcome}") from None


def _versions(found: Mapping[str, Mapping[str, Any]]) -> Versions:
    return {
        key: {"if_seq_no": document["_seq_no"], "if_primary_term": document["_primary_term"]}
        for key, document in found.items()
    }


def update_from(
    editor: IndexEditor, given: TableSource, locale: str, columns: Mapping[str, str], skip_bad_rows: bool
) -> None:
    source, locale, record = as_source(given), editor.locale(locale), editor.build.record
    selection = Selection(
        (locale,), columns=columns, dialect=editor.dialect(source, locale), skip_bad_rows=skip_bad_rows
    )
    recipe = record.recipe
    indexed = Indexed(recipe.attributes, record.roles, record.feed, recipe.variant_fields, recipe.format > 1)
    file = CatalogueFile(source, selection, indexed)
    update = UpdateFile(file, indexed, editor)
    editor.add_fields(file.attributes, file.products(), update.variant_fields)
    edits = (
        (Product(each[0].id, locale=locale), partial(update.applied, changes=each)) for each in update.changes
    )
    editor.upsert(edits, len(update.changes))
    backfill_variants(editor.client, editor.build)


def delete_from(
    editor: IndexEditor, ids: Iterable[str], file: Path | None, columns: Mapping[str, str] | None, locale: str
) -> None:
    record, locale = editor.build.record, editor.locale(locale)
    wanted = list(map(str, as_tuple(ids)))
    if file:
        roles = roles_in_an_update(record.recipe.attributes, record.roles)
        wanted += read_ids(file, roles, editor.dialect(file, locale), columns)
    editor.delete(dict.fromkeys(record.recipe.document_id(id, locale) for id in wanted))
