"""Reads from an index. A failed or partial read is an error, never a short list."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from esstack.core.errors import ServerError
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.requests import Json, json_lines

KEEP_ALIVE = "30m"  # A page may have to be embedded before the next is asked for.
REPLY_PARTS = ",".join(
    f"responses.{part}"
    for part in (
        "status",
        "error",
        "timed_out",
        "_shards",
        "hits.hits",
        "hits.total",
        "aggregations",
        "suggest",
    )
)


Search = tuple[str, Json, Json]
"""The subject, which names a search that fails; the header; and the body."""


def multi_search(client: Client, searches: Sequence[Search]) -> list[list[Json]]:
    return [_hits(reply) for reply in multi_search_replies(client, searches)]


def multi_search_replies(client: Client, searches: Sequence[Search]) -> list[Json]:
    lines = b"".join(
        json_lines(header | {"allow_partial_search_results": False}, body) for _, header, body in searches
    )

    def search() -> list[Json]:
        replies = client.msearch(searches=[lines], filter_path=REPLY_PARTS)["responses"]  # type: ignore[list-item]
        for reply, (subject, _, _) in zip(replies, searches, strict=True):
            _require_complete(reply, subject)
        return list(replies)

    return client.retrying(search) if searches else []


def get_sources(
    client: Client, index: str, ids: Sequence[str], fields: Sequence[str] | None = None
) -> dict[str, Json]:
    """The documents that exist, by id."""
    return {id: document["_source"] for id, document in get_documents(client, index, ids, fields).items()}


def get_documents(
    client: Client, index: str, ids: Sequence[str], fields: Sequence[str] | None
) -> dict[str, Json]:
    def get() -> dict[str, Json]:
        documents = client.mget(index=index, ids=ids, source_includes=fields)["docs"]
        for document in documents:
            if "error" in document:
                gone = document["error"].get("type") == "index_not_found_exception"
                raise RefusedError(404 if gone else 503, document["error"], f"to read '{document['_id']}'")
        return {document["_id"]: document for document in documents if document["found"]}

    return client.retrying(get) if ids else {}


def scan(client: Client, index: str, *, page: int = 1000, **search: Any) -> Iterator[Json]:
    """Every hit, as the index was at the start."""
    snapshot = client.open_point_in_time(index=index, keep_alive=KEEP_ALIVE)["id"]
    try:
        after = None
        while True:
            reply = client.search(
                pit={"id": snapshot, "keep_alive": KEEP_ALIVE},
                size=page,
                sort=["_shard_doc"],
                search_after=after,
                track_total_hits=False,
                allow_partial_search_results=False,
                **search,
            )
            _require_complete(reply.body, f"reading {index}")
            snapshot, hits = reply.get("pit_id", snapshot), _hits(reply.body)
            if not hits:
                return
            yield from hits
            after = hits[-1]["sort"]
    finally:
        with contextlib.suppress(ServerError):  # It expires by itself.
            client.close_point_in_time(id=snapshot)


def _require_complete(reply: Json, subject: str) -> None:
    if "error" in reply:
        raise RefusedError(reply.get("status", 500), reply["error"], subject)
    if reply.get("timed_out"):
        message = "Elasticsearch timed out on {}. Check its load and its search timeout."
        raise ServerError(message.format(subject), loggable=message.format("a search"))
    shards = reply.get("_shards", {})
    if shards.get("failed"):
        raise RefusedError(
            503, {"reason": "some shards failed", "root_cause": shards.get("failures", [])}, subject
        )


def _hits(reply: Json) -> list[Json]:
    hits: list[Json] = reply.get("hits", {}).get("hits", [])
    return hits
