"""Embeds and loads one chunk of products. Threads here and Ray workers elsewhere run this same code."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from esstack.core import Product
from esstack.core.settings.sections import MachineSettings
from esstack.index.builds import Build, write_alias
from esstack.index.bulk import Versions, write_documents
from esstack.index.connection import Client
from esstack.index.mappings import combine_hashes, to_document
from esstack.models.encoder import Encoder
from esstack.models.text import model_text
from esstack.models.vector_cache import CachedEncoder

T = TypeVar("T")
CHUNK_PRODUCTS = 1000
CHUNK_CHARACTERS = 1_000_000  # Keeps a request well below what a node with a small heap accepts.
CHUNKS_IN_FLIGHT = 3
MAX_IDS_KEPT = 5


@dataclass
class WriteCounts:
    read: int = 0
    indexed: int = 0
    embedded: int = 0
    data_hash: str = "0"
    rejected: dict[str, str] = field(default_factory=dict)
    repeated: list[str] = field(default_factory=list)
    """A few ids that were written twice."""

    def add(self, other: "WriteCounts") -> None:
        self.read += other.read
        self.indexed += other.indexed
        self.embedded += other.embedded
        self.data_hash = combine_hashes([self.data_hash, other.data_hash])
        self.rejected |= other.rejected
        self.repeated = (self.repeated + other.repeated)[-MAX_IDS_KEPT:]


class ChunkWriter:
    def __init__(self, client: Client, build: Build, encoder: Encoder, settings: MachineSettings) -> None:
        self._client, self._build = client, build
        embedding = build.record.recipe.embedding
        self._encoder = CachedEncoder(
            encoder, settings.home, prompt=embedding.document_prompt, tokens=embedding.tokens
        )

    def stop(self) -> None:
        """Makes calls that are under way end soon."""
        self._encoder.stopped.set()

    def __call__(
        self,
        products: Sequence[Product],
        known: Mapping[str, Any] | None = None,
        versions: Versions | None = None,
    ) -> WriteCounts:
        """`known` holds vectors that the index already has, by their text."""
        texts = [model_text(product, self._build.record.recipe.text_style) for product in products]
        vectors = dict(known or {})
        new = [text for text in texts if text not in vectors]
        computed, embedded = self._encoder.encode(new) if new else ((), 0)
        vectors.update(zip(new, computed, strict=True))
        counts = write_products(self._client, self._build, products, [vectors[t] for t in texts], versions)
        return replace(counts, embedded=embedded)


def write_products(
    client: Client,
    build: Build,
    products: Sequence[Product],
    vectors: Sequence[Any],
    versions: Versions | None = None,
) -> WriteCounts:
    recipe, documents, repeated = build.record.recipe, {}, []
    for product, vector in zip(products, vectors, strict=True):
        id = recipe.document_id(product.id, product.locale)
        if id in documents:
            repeated.append(id)
        documents[id] = to_document(product, model_text(product, recipe.text_style), vector, recipe)
    result = write_documents(client, write_alias(build.index), documents, versions)
    data_hash = combine_hashes(document["hash"] for document in documents.values())
    return WriteCounts(
        len(products), result.written, 0, data_hash, result.rejected, repeated + result.overwritten
    )


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    chunk: list[T] = []
    characters = 0
    for item in items:
        chunk.append(item)
        characters += len(str(item))
        if len(chunk) == CHUNK_PRODUCTS or characters > CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def write_with_threads(
    products: Iterable[Product], writer: ChunkWriter
) -> Generator[WriteCounts, None, None]:
    """Runs the writer on this machine, so that reading, embedding and loading overlap."""
    return chunks_in_threads(products, writer, writer.stop)


def chunks_in_threads(
    items: Iterable[T], write: Callable[[list[T]], WriteCounts], stop: Callable[[], None] = lambda: None
) -> Generator[WriteCounts, None, None]:
    pending: deque[Future[WriteCounts]] = deque()
    with ThreadPoolExecutor(CHUNKS_IN_FLIGHT, thread_name_prefix="esstack-ingest") as pool:
        try:
            for chunk in chunks(items):
                if len(pending) == CHUNKS_IN_FLIGHT:
                    yield pending.popleft().result()
                pending.append(pool.submit(write, chunk))
            for future in pending:
                yield future.result()
        finally:
            stop()
