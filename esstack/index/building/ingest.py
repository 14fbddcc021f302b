"""Builds a new index from a catalogue, and lets it serve only once it is whole."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from esstack.core import Judgments
from esstack.core.errors import DataError, ServerError
from esstack.core.progress import log, progress
from esstack.core.settings import Settings
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.sources import open_source
from esstack.data.tables.in_memory import TableSource
from esstack.index import builds
from esstack.index.building.comparison import CatalogueDiff
from esstack.index.building.index_config import plan_recipe
from esstack.index.building.kept_settings import BUILD_SETTINGS, FILE_SETTINGS, KeptSettings, earlier_settings
from esstack.index.building.lease import Lease
from esstack.index.building.ray_data import write_with_ray
from esstack.index.building.writer import ChunkWriter, WriteCounts, write_with_threads
from esstack.index.builds import Build
from esstack.index.connection import Client
from esstack.index.record import IndexRecord
from esstack.index.stored_judgments import (
    MissingJudgmentsError,
    judgments_hash,
    load_judgments,
    store_judgments,
)
from esstack.models.model_cache import ModelCache

MAX_REJECTED = 100
MAX_REJECTED_SHOWN = 10
NO_LONGER_STEMMED_BY_THE_SERVER = (
    "The server no longer stems the text of '%s', so a request that `esstack export` gave earlier will miss "
    "products. If your application sends one, export it again; or roll back, and repeat this with "
    "--set analysis=server."
)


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
    removed: int = 0
    """Products that the index held and the source lacks."""


class IndexLoader:
    """Loads one catalogue under a lease, with the settings, columns and judgments that the index keeps.

    A `disposable` load replaces an earlier disposable one whole, and keeps nothing of it.
    """

    def __init__(self, lease: Lease, told: Settings, models: ModelCache, *, disposable: bool = False) -> None:
        self.lease, self.client, self.name, self.models = lease, lease.client, lease.name, models
        self._told = told
        self.previous = previous = builds.serving_build(self.client, self.name)
        self._disposable = disposable and (previous is None or previous.record.is_disposable)
        self._keeps_from = None if self._disposable else previous

    @cached_property
    def kept(self) -> KeptSettings:
        """Found only when asked for, since that may load the index's encoder."""
        told, build = self._told, self._keeps_from
        return KeptSettings.of(told, earlier_settings(build.record, told, self.models) if build else {})

    @cached_property
    def settings(self) -> Settings:
        return self.kept.settings

    @property
    def roles(self) -> Mapping[str, str]:
        return self._keeps_from.record.roles if self._keeps_from else {}

    def open(self, source: TableSource, selection: Selection, locale: str | None) -> Catalogue:
        """With what the index has kept of earlier loads, where this one says nothing."""
        self.kept.announce(self.name, {*BUILD_SETTINGS, *FILE_SETTINGS} - ({"locale"} if locale else set()))
        locales = tuple(part.strip().lower() for part in (locale or self.settings.locale).split(","))
        dialect = self.kept.dialect(source, locales[0])
        feed = self._keeps_from.record.feed if self._keeps_from else ""
        selection = replace(
            selection, locales=locales, dialect=dialect, remembered=self.roles, remembered_feed=feed
        )
        return open_source(source, selection, self.settings.home)

    def load(self, catalogue: Catalogue, *, force: bool = False, allow_shrink: bool = False) -> IngestReport:
        started = time.perf_counter()
        with self.compared(catalogue, allow_shrink=allow_shrink) as comparison:
            record, previous = self.plan(catalogue), self.previous
            if searched := record.recipe.searched_attributes:
                log.info("Searched beside the products' text: %s.", ", ".join(searched))
            if previous and comparison and not force and _already_holds(previous, record, comparison):
                build = self._leave(previous, record, comparison)
                return _report(build, catalogue, 0, started, unchanged=True)
            build, embedded = self.build(catalogue, record, comparison, force=force)
        report = _report(build, catalogue, embedded, started, unchanged=False)
        return replace(report, removed=comparison.removed) if comparison else report

    @contextmanager
    def compared(self, catalogue: Catalogue, *, allow_shrink: bool) -> Iterator[CatalogueDiff | None]:
        """Refuses a catalogue that would lose too much. None for a new index."""
        if not catalogue.size:
            raise DataError(f"{catalogue.source} has no products. '{self.name}' is left as it was.")
        if self.previous is None:
            yield None
            return
        with closing(CatalogueDiff(self.client, self.previous, catalogue)) as comparison:
            if not (allow_shrink or self._disposable):
                comparison.refuse_shrinking()
            yield comparison

    def plan(self, catalogue: Catalogue) -> IndexRecord:
        recipe = plan_recipe(catalogue, self.client, self.settings, self.models)
        given, previous = self.kept.given, self.previous
        held = previous.record if previous else None
        if held and held.given is not None and held.given.get("shards") == given.get("shards"):
            # Asking for the same again gives the same, which on Serverless is not what was asked for.
            recipe = recipe.model_copy(update={"shards": held.recipe.shards})
        if "encoder" in given:
            given["encoder"] = recipe.embedding.model  # A folder, by its whole path.
        taken = set(catalogue.roles.values()) - {""}
        is_read_alike = held and held.feed == catalogue.feed
        roles = {role: name for role, name in self.roles.items() if is_read_alike and name not in taken}
        queries, hash = 0, ""
        if catalogue.judgments:
            queries, hash = len(catalogue.judgments.queries), judgments_hash(catalogue.judgments)
        elif self._keeps_from:
            queries, hash = self._keeps_from.record.queries, self._keeps_from.record.judgments_hash
        return IndexRecord(
            name=self.name,
            source=catalogue.source,
            builder=self.lease.holder.home_id,
            recipe=recipe,
            queries=queries,
            judgments_hash=hash,
            roles=roles | dict(catalogue.roles),
            feed=catalogue.feed,
            given=given,
            previous=previous.index if previous else "",
            disposable=self._disposable,
        )

    def build(
        self,
        catalogue: Catalogue,
        record: IndexRecord,
        comparison: CatalogueDiff | None,
        *,
        force: bool = False,
        write: Callable[[Build], Generator[WriteCounts, None, None]] | None = None,
    ) -> tuple[Build, int]:
        """The new build, which is serving, and how many products were embedded.

        `write` fills it with the catalogue's products, if they need no embedding.
        """
        client = self.client
        judgments = catalogue.judgments or self._kept_judgments(catalogue, force=force)
        if judgments is None:
            record = record.model_copy(update={"queries": 0, "judgments_hash": ""})
        superseded = self.clear_unfinished()
        build = builds.start_build(client, record)
        try:
            with closing(write(build) if write else self._embed(catalogue, build)) as tallies:
                label = "Loading" if write else "Embedding and loading"
                tally = add_up(tallies, f"{label} {catalogue.source}", catalogue.size)
            _verify(client, build, tally, catalogue, comparison)
            if judgments:
                store_judgments(client, build, judgments)
            build = builds.with_true_shards(client, build)
            build = builds.save_record(client, build, products=tally.indexed, data_hash=tally.data_hash)
            self.lease.check()
        except BaseException:
            with contextlib.suppress(ServerError):  # Else the next ingest clears it away.
                builds.delete_build(client, build)
            raise
        builds.publish(client, build, self.lease.condition)
        if self.previous and self.previous.record.recipe.analysis == "server" != record.recipe.analysis:
            log.warning(NO_LONGER_STEMMED_BY_THE_SERVER, self.name)
        try:
            self.lease.check()
            # Not before, or a kill would leave a build that never served and looks like a backup.
            build = builds.save_record(client, build, complete=True)
            for old in superseded:
                builds.delete_build(client, old)
        except ServerError as error:
            log.warning("The new build is serving, but older ones are left for the next ingest: %s", error)
        return build, tally.embedded

    def clear_unfinished(self) -> list[Build]:
        """Deletes what killed commands left, and gives the finished builds that are not serving."""
        others = [build for build in builds.list_builds(self.client, self.name) if not build.serving]
        self.lease.check()  # After the listing, so that no later command's build is in it.
        for build in others:
            if not build.record.complete:
                builds.delete_build(self.client, build)
        if self.previous and not self.previous.record.complete:
            self.previous = builds.save_record(self.client, self.previous, complete=True)
        return [build for build in others if build.record.complete]

    def _leave(self, build: Build, wanted: IndexRecord, comparison: CatalogueDiff) -> Build:
        """The products stay as they are. The record learns what was given, and is mended after a killed edit."""
        self.clear_unfinished()
        changes = wanted.model_dump(include={"given", "roles", "feed", "disposable"}) | {
            "recipe": builds.with_true_shards(self.client, build).record.recipe,
            "products": comparison.present,
            "data_hash": comparison.data_hash,
            "complete": True,
            "editing": False,
        }
        same = build.record.model_copy(update=changes) == build.record
        return build if same else builds.save_record(self.client, build, **changes)

    def _embed(self, catalogue: Catalogue, build: Build) -> Generator[WriteCounts, None, None]:
        settings = self.settings
        if settings.ray:
            return write_with_ray(catalogue.products(), build, settings, settings.ray)
        encoder = self.models.encoder(build.record.recipe.embedding.model)
        return write_with_threads(catalogue.products(), ChunkWriter(self.client, build, encoder, settings))

    def _kept_judgments(self, catalogue: Catalogue, *, force: bool) -> Judgments | None:
        try:
            judgments = self._keeps_from and load_judgments(self.client, self._keeps_from)
        except MissingJudgmentsError:
            if not force:
                raise
            log.warning("The judgments of '%s' have been deleted, so the new build has none.", self.name)
            return None
        if not (judgments and self._keeps_from):
            return None
        log.info(
            "Keeping the %s judged queries that are stored with '%s'.",
            f"{len(judgments.queries):,}",
            self.name,
        )
        locales = self._keeps_from.record.recipe.locales
        if len(catalogue.locales) == len(locales) == 1 and catalogue.locales != locales:
            queries = [replace(query, locale=catalogue.locales[0]) for query in judgments.queries]
            return replace(judgments, queries=queries)
        return judgments


def add_up(tallies: Iterable[WriteCounts], label: str, total: int | None) -> WriteCounts:
    """Raises if Elasticsearch rejected a product."""
    whole = WriteCounts()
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


def _verify(
    client: Client, build: Build, tally: WriteCounts, catalogue: Catalogue, comparison: CatalogueDiff | None
) -> None:
    count = builds.count_documents(client, build.index)
    if count != tally.read:
        outcome = f"{tally.read:,} products were read but the new index holds {count:,}, so it was discarded."
        if tally.repeated:
            raise DataError(f"{outcome} Ids are repeated, such as: {', '.join(tally.repeated)}.")
        raise ServerError(f"{outcome} Check the cluster's health and run it again.")
    if tally.read != catalogue.size or (comparison and comparison.data_hash != tally.data_hash):
        raise DataError(
            f"{catalogue.source} changed while it was read, so '{build.record.name}' is left as it was. Run this "
            "again once it is whole."
        )


def _already_holds(build: Build, wanted: IndexRecord, comparison: CatalogueDiff) -> bool:
    held = build.record
    return comparison.identical and (held.recipe, held.judgments_hash) == (
        wanted.recipe,
        wanted.judgments_hash,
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
