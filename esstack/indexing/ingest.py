"""Builds a new index from a catalogue, and lets it serve only once it is whole."""

import contextlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from esstack.data.catalogue import Catalogue
from esstack.elastic import builds
from esstack.elastic.builds import Build
from esstack.elastic.connection import Client
from esstack.elastic.documents import combine_hashes, product_hash
from esstack.elastic.record import IndexRecord
from esstack.elastic.stored_judgments import store_judgments
from esstack.errors import DataError, ServerError
from esstack.files import fingerprint
from esstack.indexing.lock import changing
from esstack.indexing.ray_data import write_with_ray
from esstack.indexing.recipe import plan_recipe
from esstack.indexing.threads import write_with_threads
from esstack.indexing.writer import ChunkWriter, Tally
from esstack.models.shelf import ModelShelf
from esstack.progress import progress
from esstack.settings import Settings

MAX_REJECTED = 100
MAX_REJECTED_SHOWN = 10


@dataclass(frozen=True)
class IngestReport:
    index: str
    build: str
    source: str
    products: int
    embedded: int
    """The other vectors came from the cache."""
    queries: int
    unchanged: bool
    """The index already held this catalogue, and was left as it was."""
    seconds: float
    columns: Mapping[str, str]
    """What each column of a file was taken for."""
    skipped: int


def ingest(
    catalogue: Catalogue,
    name: str,
    client: Client,
    settings: Settings,
    models: ModelShelf,
    *,
    force: bool = False,
) -> IngestReport:
    started = time.perf_counter()
    if not catalogue.size:
        raise DataError(f"{catalogue.source} has no products. '{name}' is left as it was.")
    with changing(name, settings.home) as builder:
        previous = builds.serving_build(client, name)
        builds.delete_unfinished(client, name, builder)
        recipe, encoder = plan_recipe(catalogue, client, settings, models)
        judgments = catalogue.judgments
        record = IndexRecord(
            name=name,
            source=catalogue.source,
            builder=builder,
            recipe=recipe,
            roles=dict(catalogue.roles),
            queries=len(judgments.queries) if judgments else 0,
            judgments_hash=fingerprint(asdict(judgments)) if judgments else "",
        )
        if previous and not force and _already_holds(client, previous, record, catalogue):
            return _report(previous, catalogue, 0, started, unchanged=True)

        build = builds.start_build(client, record)
        try:
            if settings.ray:
                tallies = write_with_ray(catalogue.products(), build, settings, settings.ray)
            else:
                tallies = write_with_threads(
                    catalogue.products(), ChunkWriter(client, build, encoder, settings)
                )
            with contextlib.closing(tallies):
                tally = add_up(tallies, f"Embedding and loading {catalogue.source}", catalogue.size)
            _verify(client, build, tally)
            if judgments:
                store_judgments(client, build, judgments)
        except BaseException:
            with contextlib.suppress(ServerError):  # Else the next ingest clears it away.
                builds.delete_build(client, build)
            raise
        # Marked complete only once it serves, or a kill in between would leave a build that looks like a backup.
        build = builds.save_record(client, build, products=tally.indexed, data_hash=tally.data_hash)
        builds.publish(client, build)
        build = builds.save_record(client, build, complete=True)
        if previous and not previous.record.complete:
            builds.save_record(client, previous, complete=True)
        builds.delete_superseded(client, previous, build)
    return _report(build, catalogue, tally.embedded, started, unchanged=False)


def add_up(tallies: Iterable[Tally], label: str, total: int | None) -> Tally:
    """Raises if Elasticsearch rejected a product."""
    whole = Tally()
    with progress(label, total) as advance:
        for tally in tallies:
            whole.add(tally)
            advance(tally.read)
            if len(whole.rejected) >= MAX_REJECTED:
                break
    if whole.rejected:
        shown = list(whole.rejected.items())[:MAX_REJECTED_SHOWN]
        raise DataError(
            f"Of {whole.read:,} products, {whole.indexed:,} were indexed and {len(whole.rejected):,} rejected. "
            "Mend these and run it again:\n" + "\n".join(f"  {id}: {reason}" for id, reason in shown)
        )
    return whole


def _verify(client: Client, build: Build, tally: Tally) -> None:
    count = builds.count_documents(client, build.index)
    if count == tally.read:
        return
    outcome = f"{tally.read:,} products were read but the new index holds {count:,}, so it was discarded."
    if tally.repeated:
        raise DataError(f"{outcome} Ids are repeated, such as: {', '.join(tally.repeated)}.")
    raise ServerError(f"{outcome} Check the cluster's health and run it again.")


def _already_holds(client: Client, build: Build, wanted: IndexRecord, catalogue: Catalogue) -> bool:
    held = build.record
    return (
        (held.recipe, held.judgments_hash, held.products)
        == (wanted.recipe, wanted.judgments_hash, catalogue.size)
        and builds.count_documents(client, build.index) == catalogue.size
        and combine_hashes(map(product_hash, catalogue.products())) == held.data_hash
    )


def _report(
    build: Build, catalogue: Catalogue, embedded: int, started: float, *, unchanged: bool
) -> IngestReport:
    record = build.record
    seconds = round(time.perf_counter() - started, 2)
    return IngestReport(
        record.name,
        build.index,
        record.source,
        record.products,
        embedded,
        record.queries,
        unchanged,
        seconds,
        catalogue.columns,
        catalogue.skipped,
    )
