"""Runs the writer on this machine, so that reading, embedding and loading overlap."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from esstack.core import Product
from esstack.index.building.writer import ChunkWriter, WriteCounts, chunks

CHUNKS_IN_FLIGHT = 3


def write_with_threads(
    products: Iterable[Product], writer: ChunkWriter
) -> Generator[WriteCounts, None, None]:
    pending: deque[Future[WriteCounts]] = deque()
    with ThreadPoolExecutor(CHUNKS_IN_FLIGHT, thread_name_prefix="esstack-ingest") as pool:
        try:
            for chunk in chunks(products):
                if len(pending) == CHUNKS_IN_FLIGHT:
                    yield pending.popleft().result()
                pending.append(pool.submit(writer, chunk))
            for future in pending:
                yield future.result()
        finally:
            writer.stop()
