"""Adds, changes and deletes products in place."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from esstack.data.catalogue_file import CatalogueFile
from esstack.elastic import builds
from esstack.elastic.builds import Build
from esstack.elastic.bulk import write_documents
from esstack.elastic.connection import Client
from esstack.elastic.documents import (
    PRODUCT_FIELDS,
    attribute_mappings,
    combine_hashes,
    product_hash,
    to_product,
)
from esstack.elastic.failures import RefusedError
from esstack.elastic.opening import missing_index
from esstack.elastic.reading import get_documents, get_sources, scan
from esstack.errors import DataError, UsageError
from esstack.indexing.ingest import add_up
from esstack.indexing.lock import changing
from esstack.indexing.writer import ChunkWriter, Tally, chunks
from esstack.models.shelf import ModelShelf
from esstack.models.text import model_text
from esstack.records import TEXT_FIELDS, AttributeType, Product
from esstack.settings import Settings

Change = tuple[Product, Collection[str] | None]
"""A product, and the fields of it to take over; None takes it whole."""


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


class Editor:
    """Every step is safe to repeat, so an edit that was cut short is finished by running it again."""

    def __init__(self, client: Client, build: Build, settings: Settings, models: ModelShelf) -> None:
        self.client, self.build, self._settings, self._models = client, build, settings, models
        self.report = UpdateReport(build.record.name)
        self._data_hash = build.record.data_hash

    def locale(self, wanted: str) -> str:
        recipe = self.build.record.recipe
        if not wanted and len(recipe.locales) > 1:
            raise UsageError(
                f"This index holds the locales {', '.join(recipe.locales)}. Name one with --locale."
            )
        return recipe.locale_for(wanted)

    def add_attributes(self, attributes: Mapping[str, AttributeType]) -> None:
        recipe = self.build.record.recipe
        if set(attributes) - set(recipe.attributes):
            recipe = recipe.model_copy(update={"attributes": {**attributes, **recipe.attributes}})
            mappings = {"attributes": {"properties": attribute_mappings(recipe)}}
            self.client.indices.put_mapping(index=self.build.index, properties=mappings)
            self.build = builds.save_record(self.client, self.build, recipe=recipe)

    def without_text(self, products: Iterable[Product]) -> list[str]:
        """Of these products, the new ones that would have no text."""
        lacking = []
        for page in chunks(product for product in products if not product.text()):
            held = get_sources(
                self.client, self.build.index, [self._key(product) for product in page], ["id"]
            )
            lacking += [product.id for product in page if self._key(product) not in held]
        return lacking

    def held(self, products: Sequence[Product]) -> dict[str, Product]:
        """The index's versions of these products, by id."""
        found = get_sources(self.client, self.build.index, list(map(self._key, products)), PRODUCT_FIELDS)
        return {source["id"]: to_product(source) for source in found.values()}

    def upsert(self, changes: Iterable[Change], total: int) -> None:
        embedding = self.build.record.recipe.embedding
        encoder = self._models.encoder(self._settings.encoder or embedding.model)
        embedding.check(encoder.info.name, encoder.info.weights_hash, encoder.encode)
        writer = ChunkWriter(self.client, self.build, encoder, self._settings)
        tallies = (self._upsert_page(page, writer) for page in chunks(changes))
        self.report.embedded += add_up(tallies, f"Updating {self.report.index}", total).embedded

    def delete(self, keys: Iterable[str]) -> None:
        """By document id."""
        for page in chunks(keys):
            held = get_sources(self.client, self.build.index, page, ["hash"])
            self._account(removed=[source["hash"] for source in held.values()])
            write_documents(self.client, builds.write_alias(self.build.index), dict.fromkeys(held))
            self.report.deleted += len(held)
            self.report.not_found += len(page) - len(held)

    def finish(self) -> None:
        self.report.products = builds.count_documents(self.client, self.build.index)
        now = next(
            build
            for build in builds.list_builds(self.client, self.report.index)
            if build.index == self.build.index
        )
        if (
            not self._data_hash or now.record != self.build.record
        ):  # Another edit was cut short, or ran meanwhile.
            hits = scan(self.client, self.build.index, source=False, docvalue_fields=["hash"])
            self._data_hash = combine_hashes(hit["fields"]["hash"][0] for hit in hits)
        recipe = now.record.recipe
        recipe = recipe.model_copy(
            update={"attributes": self.build.record.recipe.attributes | recipe.attributes}
        )
        builds.save_record(
            self.client, now, recipe=recipe, products=self.report.products, data_hash=self._data_hash
        )

    def _upsert_page(self, page: Sequence[Change], writer: ChunkWriter, tries: int = 5) -> Tally:
        keys = [self._key(product) for product, _ in page]
        found = get_documents(self.client, self.build.index, keys, [*PRODUCT_FIELDS, "hash", "vector"])
        style = self.build.record.recipe.text_style
        products, replaced, known = [], [], {}
        for key, (product, given) in zip(keys, page, strict=True):
            if held := found.get(key, {}).get("_source"):
                old = to_product(held)
                product = product if given is None else merged(old, product, given)
                if product_hash(product) == held["hash"]:
                    continue
                replaced.append(held["hash"])
                if "vector" in held:
                    known[model_text(old, style)] = held["vector"]
            products.append(product)
        self._account(removed=replaced, added=[product_hash(product) for product in products])
        versions = {
            key: {"if_seq_no": d["_seq_no"], "if_primary_term": d["_primary_term"]}
            for key, d in found.items()
        }
        try:
            tally = writer(products, known, versions)
        except RefusedError as refusal:
            if refusal.status != 409 or not tries:
                raise
            self._data_hash = (
                ""  # Someone else changed a product since it was read: merge into their version.
            )
            return self._upsert_page(page, writer, tries - 1)
        self.report.unchanged += len(page) - len(products)
        self.report.changed += len(replaced)
        self.report.added += len(products) - len(replaced)
        return replace(tally, read=len(page))

    def _account(self, removed: Sequence[str], added: Sequence[str] = ()) -> None:
        """The stored hash is blanked before the first write, so that a kill cannot leave a wrong one."""
        if (removed or added) and self.build.record.data_hash:
            self.build = builds.save_record(self.client, self.build, data_hash="")
        if self._data_hash:
            self._data_hash = combine_hashes([self._data_hash, *added, *(f"-{part}" for part in removed)])

    def _key(self, product: Product) -> str:
        return self.build.record.recipe.document_id(product.id, product.locale)


@contextmanager
def editing(name: str, client: Client, settings: Settings, models: ModelShelf) -> Iterator[Editor]:
    with changing(name, settings.home):
        build = builds.serving_build(client, name)
        if build is None:
            raise missing_index(client, name)
        editor = Editor(client, build, settings, models)
        yield editor
        editor.finish()


def apply_file(editor: Editor, file: CatalogueFile) -> None:
    file.check_against(editor.held)
    if lacking := editor.without_text(file.products()):
        raise DataError(
            f"{len(lacking):,} ids in {file.table.path.name} are not in the index and have no title, such as "
            f"{', '.join(lacking[:5])}. Nothing was changed."
        )
    editor.add_attributes(file.attributes)
    editor.upsert(file.changes(), file.size)


def merged(old: Product, new: Product, given: Collection[str]) -> Product:
    text: dict[str, Any] = {name: getattr(new, name) for name in TEXT_FIELDS if name in given}
    kept = {name: value for name, value in old.attributes.items() if name not in given}
    return replace(old, attributes=kept | dict(new.attributes), **text)
