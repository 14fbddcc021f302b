"""Runs the writer on a Ray cluster, with Ray Data."""

import logging
import os
import pickle
from collections.abc import Generator, Iterable
from itertools import islice
from typing import Any

from pydantic import SecretStr

from esstack.core import Product
from esstack.core.errors import EsstackError, UsageError, import_extra
from esstack.core.settings import Settings
from esstack.index.building.writer import ChunkWriter, WriteCounts, chunks
from esstack.index.builds import Build
from esstack.index.connection import connect
from esstack.index.local import LocalServer
from esstack.models.encoder import Encoder

CHUNKS_PER_ROUND = 256  # The catalogue is read here and handed over in rounds, which bounds memory.


class Worker:
    def __init__(self, build: Build, settings: Settings) -> None:
        self._build, self._settings = build, settings
        self._writer: ChunkWriter | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, bytes]:
        # An expected failure travels as a value; Ray would bury it in a traceback, or restart the worker.
        try:
            outcome: WriteCounts | str = self._ready_writer()(pickle.loads(row["chunk"]))
        except EsstackError as error:
            outcome = str(error)
        return {"outcome": pickle.dumps(outcome)}

    def _ready_writer(self) -> ChunkWriter:
        if self._writer is None:
            embedding = self._build.record.recipe.embedding
            encoder = Encoder(embedding.model, self._settings)
            embedding.check(encoder.info.name, encoder.info.weights_hash, encoder.encode)
            self._writer = ChunkWriter(connect(self._settings), self._build, encoder, self._settings)
        return self._writer


def write_with_ray(
    products: Iterable[Product], build: Build, settings: Settings, address: str
) -> Generator[WriteCounts, None, None]:
    if address.startswith("ray://"):  # Ray Data's workers stream their results, which Ray Client refuses.
        raise UsageError(
            "Ray Data does not work through a ray:// address. Run this on a node of the cluster, or with "
            "`ray job submit`, and give --ray auto."
        )
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray, data = import_extra("ray", "ray"), import_extra("ray.data", "ray")
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, ignore_reinit_error=True)
    except (ConnectionError, ValueError) as error:
        raise EsstackError(f"Cannot reach Ray at '{address}': {error}") from None
    data.DataContext.get_current().enable_progress_bars = False
    resources = ray.cluster_resources()
    on_gpus = resources.get("GPU", 0) >= 1 and settings.device != "cpu"
    worker_settings = _for_workers(settings)
    remaining = chunks(products)
    while rows := [{"chunk": pickle.dumps(chunk)} for chunk in islice(remaining, CHUNKS_PER_ROUND)]:
        most = min(len(rows), max(1, int(resources.get("GPU" if on_gpus else "CPU", 1))))
        written = data.from_items(rows, override_num_blocks=len(rows)).map(
            Worker,
            fn_constructor_args=(build, worker_settings),
            compute=data.ActorPoolStrategy(min_size=1, initial_size=most, max_size=most),
            num_cpus=1,
            num_gpus=int(on_gpus),
        )
        for row in written.iter_rows():
            outcome = pickle.loads(row["outcome"])
            if isinstance(outcome, str):
                raise EsstackError(f"On a Ray worker: {outcome}")
            yield outcome


def _for_workers(settings: Settings) -> Settings:
    """One core each, and this machine's local server rather than one of their own."""
    if not settings.uses_local_server:
        return settings.changed(threads=1)
    server = LocalServer(settings.home, settings.server_heap_mb).start()
    return settings.changed(
        threads=1, url=server.url, username=server.username, password=SecretStr(server.password), api_key=None
    )
