"""Indices that exist only while a command runs."""

import contextlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from esstack.core.errors import ServerError, UsageError
from esstack.core.settings import Settings
from esstack.index.building.ingest import add_up
from esstack.index.building.lease import changing
from esstack.index.building.writer import ChunkWriter, write_with_threads
from esstack.index.builds import PREFIX, Build, count_documents, create_index
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.managed_index import ManagedIndex
from esstack.index.mappings import index_definition
from esstack.index.record import IndexConfig
from esstack.index.search_index import SearchIndex
from esstack.models.encoder import Encoder


@contextmanager
def scratch_name(client: Client, home: Path) -> Iterator[str]:
    """Each home has one such name, so what a killed command left is cleared by the next."""
    with changing("scratch.index", home) as builder:
        name = f"{PREFIX}.scratch-{builder}"
        client.indices.delete(index=name, ignore_unavailable=True)
        try:
            yield name
        finally:
            with contextlib.suppress(ServerError):
                client.indices.delete(index=name, ignore_unavailable=True)


def require_managed(index: SearchIndex) -> ManagedIndex:
    if not isinstance(index, ManagedIndex):
        raise UsageError(
            f"This builds scratch indices, and esstack only reads beside '{index.name}'. Make a copy first: "
            f"esstack copy {index.name} --index NAME"
        )
    return index


@contextmanager
def scratch_copy(
    index: ManagedIndex,
    config: IndexConfig,
    encoder: Encoder,
    settings: Settings,
    vectors_home: Path | None = None,
) -> Iterator[ManagedIndex]:
    """The index's products under another configuration."""
    client = index.client
    with scratch_name(client, settings.home) as name:
        build = _build(name, index, config)
        create_index(client, name, index_definition(build.record))
        writer = ChunkWriter(client, build, encoder, settings.changed(home=vectors_home or settings.home))
        with closing(write_with_threads(index.products(), writer)) as counts:
            add_up(counts, "Making a scratch copy", index.count())
        count_documents(client, name)
        yield ManagedIndex.of(client, build)


def check_bm25_can_change(client: Client, home: Path) -> None:
    """Fails before the work rather than after it."""
    with scratch_name(client, home) as name:
        create_index(client, name, {"settings": {}})
        _set_bm25(client, name, 1.2, 0.75)


def with_bm25(copy: ManagedIndex, k1: float, b: float) -> ManagedIndex:
    """Changes a scratch copy in place."""
    _set_bm25(copy.client, copy.target, k1, b)
    return ManagedIndex.of(
        copy.client, _build(copy.target, copy, copy.recipe.model_copy(update={"bm25_k1": k1, "bm25_b": b}))
    )


def _build(name: str, index: ManagedIndex, config: IndexConfig) -> Build:
    return Build(name, index.build.record.model_copy(update={"recipe": config}))


def _set_bm25(client: Client, index: str, k1: float, b: float) -> None:
    try:
        client.indices.close(index=index)
    except RefusedError as refusal:
        if refusal.serverless:
            raise UsageError(
                "Trying BM25's k1 and b means closing a scratch index, which Elastic Cloud Serverless does not "
                "allow. Tune without --bm25, or tune a copy of the catalogue on the local server."
            ) from None
        raise
    similarity = {"default": {"type": "BM25", "k1": k1, "b": b}}
    client.indices.put_settings(index=index, settings={"similarity": similarity})
    client.indices.open(index=index)
    client.cluster.health(index=index, wait_for_no_initializing_shards=True, wait_for_status="yellow")
