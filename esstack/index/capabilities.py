"""Asks the server what it can do. No other module guesses from a version or a licence."""

import re
from collections.abc import Callable
from typing import Any

from esstack.core.languages import LANGUAGE_NAMES
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.requests import fused_search

NO_INDEX = "esstack-.none*"  # A request is checked against the licence even if it matches no index.
HIDDEN = "(not shown to this user)"


def why_no_native_fusion(client: Client, index: str, method: str) -> str | None:
    """None if the server's own `rrf` or `linear` retriever works."""
    nothing: dict[str, Any] = {"query": {"match_none": {}}}
    probe = fused_search(method, [nothing, nothing], weights=[1, 1], window=1, rrf_k=60)
    try:
        client.search(index=index, size=1, **probe)
    except RefusedError as refusal:
        if reason := missing_fusion(refusal):
            return reason
        raise
    return None


def missing_fusion(refusal: RefusedError) -> str | None:
    """A missing privilege is a 403 too, so only the text tells."""
    if refusal.status == 403 and "current license is non-compliant for" in refusal.reason:
        return "its licence does not cover it"
    # A fused search opens a point in time, which a login that may only read an alias cannot.
    if refusal.status == 403 and re.search(r"point_in_time|reader_context|read/search\[", refusal.reason):
        return "this login may not read the indices behind the alias"
    if refusal.status == 400 and any(
        text in refusal.reason for text in ("unknown retriever", "in [retriever]")
    ):
        return "it has no such retriever"
    return None


def has_analyzer(client: Client, language: str) -> bool:
    if language not in LANGUAGE_NAMES:
        return False
    try:
        client.indices.analyze(analyzer=LANGUAGE_NAMES[language], text="probe")
    except RefusedError as refusal:
        if refusal.status in (400, 403):  # Asking takes a privilege that ingest does not otherwise need.
            return False
        raise
    return True


def version(client: Client) -> str:
    """From `_nodes`, since the core distribution does not answer `GET /`."""
    nodes = _monitored(lambda: client.nodes.info(filter_path="nodes.*.version")["nodes"])
    return ", ".join(sorted({node["version"] for node in nodes.values()})) if nodes else HIDDEN


def licence(client: Client) -> str:
    held = _monitored(lambda: client.license.get()["license"])
    return f"{held['type']} ({held['status']})" if held else HIDDEN


def searches_served(client: Client) -> int | None:
    """By the busiest node since it started, if this user may know."""
    path = "nodes.*.indices.search.query_total"
    nodes = _monitored(
        lambda: client.nodes.stats(metric="indices", index_metric="search", filter_path=path)["nodes"]
    )
    return max(node["indices"]["search"]["query_total"] for node in nodes.values()) if nodes else None


def _monitored(ask: Callable[[], Any]) -> Any:
    try:
        return ask()
    except RefusedError as refusal:
        if refusal.status in (403, 404, 410):
            return None
        raise
