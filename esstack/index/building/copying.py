"""An index as the source of another."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import orjson

from esstack.core import Product
from esstack.core.errors import DataError, ServerError, UsageError
from esstack.core.progress import log, progress
from esstack.core.settings import Settings
from esstack.data.catalogue import Catalogue
from esstack.data.id_set import IdSet
from esstack.index import builds
from esstack.index.building.comparison import CatalogueDiff, held_products
from esstack.index.building.ingest import IndexLoader
from esstack.index.building.kept_settings import BUILD_SETTINGS, COPY_SETTINGS
from esstack.index.building.lease import leased
from esstack.index.building.updates import IndexEditor, UpdateReport
from esstack.index.builds import Build
from esstack.index.connection import Client
from esstack.index.external_index import ExternalIndex
from esstack.index.managed_index import ManagedIndex
from esstack.index.opening import open_index
from esstack.index.record import IndexRecord
from esstack.index.search_index import SearchIndex
from esstack.models.model_cache import ModelCache


def copy_index(
    client: Client, source: str, name: str, told: Settings, models: ModelCache, *, allow_shrink: bool
) -> UpdateReport:
    """Small differences are written in place. Large ones make a new build, so that they can be rolled back."""
    with leased(client, name, told.home, "copy") as lease:
        loader = IndexLoader(lease, told, models)
        loader.kept.announce(name, (*BUILD_SETTINGS, *COPY_SETTINGS))
        index = open_index(client, source, loader.settings)
        if name == index.name:
            raise UsageError("The copy needs a name of its own.")
        index.announce()
        with (
            snapshot(index, told.home) as (catalogue, keys),
            loader.compared(catalogue, allow_shrink=allow_shrink) as comparison,
        ):
            record, previous = loader.plan(catalogue), loader.previous
            if previous and comparison and previous.record.source == record.source:
                if comparison.over_a_third(comparison.changed + comparison.removed):
                    _refuse_other_fields(index, previous.record, told)
                elif _takes(previous.record, record):
                    return _copy_in_place(loader, previous, catalogue, keys, record, comparison)
            build, embedded = loader.build(catalogue, record, comparison)
    if comparison is None:
        return UpdateReport(name, added=catalogue.size, embedded=embedded, products=catalogue.size)
    counts = comparison.added, comparison.changed, comparison.unchanged, comparison.removed
    return UpdateReport(name, *counts, embedded=embedded, products=build.record.products)


def copy_for_preset(index: SearchIndex, preset: str, told: Settings, models: ModelCache) -> str:
    """The name of a private copy, which follows `index` however much that shrinks."""
    if not isinstance(index, ManagedIndex):
        raise UsageError(
            f"A preset has to build an index. Make a copy first: esstack copy {index.name} --index NAME"
        )
    name = f"{index.name}.{preset}"
    copy = builds.serving_build(index.client, name)
    wanted = told.text_style, index.build.record.data_hash
    outdated = copy and copy.record.is_disposable and copy.record.recipe.format < index.recipe.format
    if copy and (copy.record.recipe.text_style, copy.record.data_hash) == wanted and not outdated:
        return name
    if copy and not copy.record.is_disposable:
        raise ServerError(f"The preset needs the name '{name}' for its copy, but another index has it.")
    log.info("The %s preset indexes differently, so it runs on a copy named '%s'.", preset, name)
    with leased(index.client, name, told.home, "copy") as lease, snapshot(index, told.home) as (catalogue, _):
        IndexLoader(lease, told, models, disposable=True).load(catalogue)
    return name


@contextmanager
def snapshot(index: SearchIndex, home: Path) -> Iterator[tuple[Catalogue, IdSet]]:
    """Reads the index once, into a file, so that what is checked is what is loaded. Also gives its keys."""
    attributes, judgments = index.attributes, index.stored_judgments()
    with tempfile.TemporaryFile(dir=home) as file, closing(IdSet()) as keys:
        size = 0
        with progress(f"Reading {index.name}", index.count()) as advance:
            for product in index.products():
                if keys.add(_key(product.id, product.locale)) is not None:
                    raise DataError(
                        f"The id '{product.id}' is repeated in {index.name}. Use another id field."
                    )
                file.write(orjson.dumps(product, option=orjson.OPT_APPEND_NEWLINE))
                size += 1
                advance(1)

        def products() -> Iterator[Product]:
            file.seek(0)
            return (Product(**orjson.loads(line)) for line in file)

        source = f"index {index.name}"
        catalogue = Catalogue(source, products, size, index.locales, index.kind, attributes, judgments)
        yield replace(catalogue, variant_fields=index.variant_fields), keys


def _copy_in_place(
    loader: IndexLoader,
    build: Build,
    catalogue: Catalogue,
    keys: IdSet,
    wanted: IndexRecord,
    comparison: CatalogueDiff,
) -> UpdateReport:
    client, recipe = loader.client, build.record.recipe

    def still_leased() -> Build:
        now = builds.serving_build(client, loader.name)
        loader.lease.check()
        if now is None:
            raise ServerError(f"'{loader.name}' was dropped while it was copied to.")
        return now

    loader.clear_unfinished()
    changes = {"given": wanted.given, "copies": build.record.copies + 1, "disposable": False}
    editor = IndexEditor(client, build, loader.settings, loader.models, still_leased, changes)
    editor.add_fields(catalogue.attributes, catalogue.products())
    differing = ((product, None) for product in catalogue.products() if not comparison.holds(product))
    editor.upsert(differing, comparison.added + comparison.changed)
    if comparison.removed:
        held = held_products(client, build.index)
        editor.delete(
            recipe.document_id(id, locale) for id, locale, _ in held if _key(id, locale) not in keys
        )
    editor.finish()
    editor.report.unchanged += comparison.unchanged
    return editor.report


def _takes(held: IndexRecord, wanted: IndexRecord) -> bool:
    return held.recipe.takes(wanted.recipe) and held.judgments_hash == wanted.judgments_hash


def _refuse_other_fields(index: SearchIndex, held: IndexRecord, told: Settings) -> None:
    """A record may not say which text fields were named. The others became attributes, which tells."""
    unknown = held.given is None and not told.text_fields
    if (
        unknown
        and isinstance(index, ExternalIndex)
        and index.attributes.keys() != held.recipe.attributes.keys()
    ):
        raise UsageError(
            f"'{held.name}' seems to have been copied from other fields, and does not record which. Name them "
            "with --text-fields and --id-field, and it will remember them. Nothing was changed."
        )


def _key(id: str, locale: str) -> str:
    return f"{locale}:{id}"
