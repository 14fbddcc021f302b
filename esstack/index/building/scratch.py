"""Indices that exist only while a command runs."""

import contextlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from esstack.core.errors import ServerError, UsageError
from esstack.core.settings import Settings
from esstack.index.building.ingest import add_up
from esstack.index.building.lock import changing
from esstack.index.building.threads import write_with_threads
from esstack.index.building.writer import ChunkWriter
from esstack.index.builds import PREFIX, Build, count_documents, create_index, refusal_is_serverless
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.managed_index import ManagedIndex
from esstack.index.mappings import index_definition
from esstack.index.search_index import SearchIndex
from esstack.training.tuning.rehearsal import Rehearsal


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


def own(index: SearchIndex) -> ManagedIndex:
    if not isinstance(index, ManagedIndex):
        raise UsageError(
            f"This builds scratch indices, and esstack only reads beside '{index.name}'. Make a copy first: "
            f"esstack copy {index.name} --index NAME"
        )
    return index


@contextmanager
def on_a_scratch_copy(rehearsal: Rehearsal) -> Iterator[None]:
    """Moves the rehearsal to a copy, whose BM25 parameters follow the settings that are tried."""
    original, client = own(rehearsal.index), rehearsal.index.client
    recipe, settings = original.recipe, rehearsal.settings
    with scratch_name(client, settings.home) as name:
        build = Build(name, original.build.record)
        create_index(client, name, index_definition(build.record))
        _set_bm25(client, name, recipe.bm25_k1, recipe.bm25_b)  # Fails before the work, if it is going to.
        writer = ChunkWriter(
            client, build, rehearsal.models.encoder(settings.encoder or recipe.embedding.model), settings
        )
        add_up(write_with_threads(original.products(), writer), "Making a scratch copy", original.count())
        count_documents(client, name)
        current = [recipe.bm25_k1, recipe.bm25_b]

        def follow(wanted: Settings) -> None:
            if current != [wanted.bm25_k1, wanted.bm25_b]:
                current[:] = wanted.bm25_k1, wanted.bm25_b
                _set_bm25(client, name, *current)

        rehearsal.settings = settings.changed(bm25_k1=recipe.bm25_k1, bm25_b=recipe.bm25_b)
        rehearsal.index, rehearsal.before_searching = replace(original, target=name), follow
        yield


def _set_bm25(client: Client, index: str, k1: float, b: float) -> None:
    try:
        client.indices.close(index=index)
    except RefusedError as refusal:
        if refusal_is_serverless(refusal):
            raise UsageError(
                "Trying BM25's k1 and b means closing a scratch index, which Elastic Cloud Serverless does not "
                "allow. Tune without --bm25, or tune a copy of the catalogue on the local server."
            ) from None
        raise
    similarity = {"default": {"type": "BM25", "k1": k1, "b": b}}
    client.indices.put_settings(index=index, settings={"similarity": similarity})
    client.indices.open(index=index)
    client.cluster.health(index=index, wait_for_no_initializing_shards=True, wait_for_status="yellow")
