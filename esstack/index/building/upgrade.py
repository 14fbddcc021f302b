"""Builds an index again in the current format, from the products and vectors that it stores."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

from esstack.core import Product
from esstack.core.errors import DataError
from esstack.core.products import HIDDEN
from esstack.core.settings import Settings
from esstack.data.catalogue import Catalogue
from esstack.index import builds
from esstack.index.building.comparison import held_hash
from esstack.index.building.ingest import IndexLoader
from esstack.index.building.lease import ConflictError, leased
from esstack.index.building.searched_attributes import searched_attributes
from esstack.index.building.writer import WriteCounts, chunks_in_threads, write_products
from esstack.index.builds import Build
from esstack.index.connection import Client
from esstack.index.managed_index import ManagedIndex
from esstack.index.mappings import PRODUCT_FIELDS, to_product
from esstack.index.opening import missing_index
from esstack.index.reading import scan
from esstack.index.record import FORMAT, IndexConfig, IndexRecord
from esstack.models.model_cache import ModelCache

NEEDS_THE_FILE = (
    "The products are as they were first read. Variants with their own options, price and stock, and what else a "
    "Shopify, WooCommerce or Google Merchant export tells, such as sale prices and hidden products, need a fresh "
    "`esstack ingest` of the file."
)


@dataclass(frozen=True)
class UpgradeReport:
    index: str
    build: str
    format: int
    products: int
    queries: int
    unchanged: bool
    """The index was in the current format already, and was left as it was."""
    seconds: float
    notes: Sequence[str]
    """What is searched differently now, and what an upgrade cannot give."""


@dataclass(frozen=True)
class StoredProduct:
    product: Product
    vector: list[float] = field(repr=False)  # Chunks are measured by their text.


def upgrade_index(client: Client, name: str, told: Settings, models: ModelCache) -> UpgradeReport:
    started = time.perf_counter()
    with leased(client, name, told.home, "upgrade") as lease:
        loader = IndexLoader(lease, told, models)
        if (build := loader.previous) is None:
            raise missing_index(client, name)
        if unchanged := build.record.recipe.format == FORMAT:
            loader.clear_unfinished()
        else:
            build = _rebuild(loader, build, told)
    record, seconds = build.record, round(time.perf_counter() - started, 2)
    notes = [] if unchanged else _notes(record.recipe)
    return UpgradeReport(
        name, build.index, FORMAT, record.products, record.queries, unchanged, seconds, notes
    )


def _rebuild(loader: IndexLoader, old: Build, told: Settings) -> Build:
    client, held = loader.client, old.record
    index, size = ManagedIndex.of(client, old), builds.count_documents(client, old.index)
    catalogue = Catalogue(f"index {held.name}", index.products, size, index.locales)
    searched = searched_attributes(index.products(), index.attributes) if index.kind == "products" else ()
    gains = {"format": FORMAT, "analysis": _analysis(held, told), "searched_attributes": searched}
    changes = {
        "recipe": held.recipe.model_copy(update=gains),
        "builder": loader.lease.holder.home_id,
        "previous": old.index,
        "complete": False,
        "editing": False,
    }
    # With `force`, since judgments that were deleted cannot be had again without the source.
    build, _ = loader.build(
        catalogue,
        held.model_copy(update=changes),
        None,
        force=True,
        write=lambda new: _copy(client, old, new),
    )
    return build


def _analysis(held: IndexRecord, told: Settings) -> str:
    """In format 1, `auto` chose the server's analyzers wherever it had them, so they tell of no wish."""
    asked = told.analysis if "analysis" in told.model_fields_set else (held.given or {}).get("analysis")
    return "python" if held.recipe.analysis == "server" and asked != "server" else held.recipe.analysis


def _copy(client: Client, old: Build, new: Build) -> Generator[WriteCounts, None, None]:
    def write(chunk: Sequence[StoredProduct]) -> WriteCounts:
        return write_products(client, new, [each.product for each in chunk], [each.vector for each in chunk])

    before = held_hash(client, old.index)
    yield from chunks_in_threads(_stored_products(client, old), write)
    if held_hash(client, old.index) != before:  # Version 0.2 takes no notice of the lease.
        raise ConflictError(
            f"'{old.record.name}' was changed during the upgrade, so it is left as it is. Run this again."
        )


def _stored_products(client: Client, build: Build) -> Iterator[StoredProduct]:
    for hit in scan(client, build.index, source=[*PRODUCT_FIELDS, "vector"]):
        if "vector" not in hit["_source"]:
            raise DataError(
                f"The product '{hit['_id']}' has no stored vector, so '{build.record.name}' is left as it was. "
                "Delete that product, or ingest the catalogue again."
            )
        yield StoredProduct(to_product(hit["_source"]), hit["_source"]["vector"])


def _notes(recipe: IndexConfig) -> list[str]:
    notes = []
    if searched := [name for name in recipe.searched_attributes if name in recipe.text_attributes]:
        notes.append(f"These columns are now searched too: {', '.join(searched)}.")
    if not recipe.has_word_forms:
        notes.append(
            f"It keeps its {recipe.analysis} analysis, which has no joined words, measures or codes."
        )
    if recipe.attributes.get(HIDDEN) == "boolean":
        notes.append(f"Products whose `{HIDDEN}` is true are now left out of every search.")
    return [*notes, NEEDS_THE_FILE] if recipe.kind == "products" else notes
