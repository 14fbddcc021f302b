"""An index opened for searching."""

import zlib
from collections.abc import Iterator, Sequence

from esstack.elastic.builds import Build, check_name, describe_indices, list_builds
from esstack.elastic.connection import Client
from esstack.elastic.documents import PRODUCT_FIELDS, to_product
from esstack.elastic.reading import get_sources, multi_search, scan
from esstack.elastic.record import IndexRecord
from esstack.elastic.requests import Json, ids_search
from esstack.errors import ServerError
from esstack.records import Product, Request


class SearchIndex:
    """Bound to one build, so that a swap of the alias cannot mix two builds in one ranking."""

    def __init__(self, client: Client, build: Build) -> None:
        self.client, self.build = client, build
        self.record, self.recipe = build.record, build.record.recipe

    @classmethod
    def open(cls, client: Client, name: str) -> "SearchIndex":
        check_name(name)
        for index, description in describe_indices(client, name).items():
            record = IndexRecord.from_mappings(index, description.get("mappings", {}))
            if record is None:
                raise ServerError(f"esstack did not make the index '{name}', and so cannot search it.")
            return cls(client, Build(index, record, serving=True))
        names = ", ".join(build.record.name for build in list_builds(client) if build.serving)
        raise ServerError(
            f"There is no index '{name}' at {client.address}. Make it with `esstack ingest SOURCE --index "
            f"{name}`" + (f", or use one of: {names}." if names else ".")
        )

    def search(self, searches: Sequence[tuple[Request, Json, int]]) -> list[dict[str, float]]:
        """For each (request, retriever, size), scores by product id; all in one round trip."""
        hit_lists = multi_search(
            self.client,
            [
                (f"the search for '{request.text}'", self._header(request), ids_search(retriever, size))
                for request, retriever, size in searches
            ],
        )
        return [{hit["fields"]["id"][0]: hit["_score"] for hit in hits} for hits in hit_lists]

    def fetch(self, wanted: Sequence[tuple[Request, Sequence[str]]]) -> list[dict[str, Product]]:
        """For each (request, ids), those products by id; all in one round trip."""
        keys = [
            {id: self.recipe.document_id(id, self.recipe.locale_for(request.locale)) for id in ids}
            for request, ids in wanted
        ]
        distinct = list({key: None for by_id in keys for key in by_id.values()})
        sources = get_sources(self.client, self.build.index, distinct, PRODUCT_FIELDS)
        return [
            {id: to_product(sources[key]) for id, key in by_id.items() if key in sources} for by_id in keys
        ]

    def products(self) -> Iterator[Product]:
        return (
            to_product(hit["_source"]) for hit in scan(self.client, self.build.index, source=PRODUCT_FIELDS)
        )

    def _header(self, request: Request) -> Json:
        # Replicas hold different HNSW graphs: one query always goes to the same ones, so it repeats itself.
        header = {"index": self.build.index, "preference": f"q{zlib.crc32(request.text.encode())}"}
        if self.recipe.shards > 1:
            header["search_type"] = "dfs_query_then_fetch"  # BM25 from the whole index's statistics.
        return header
