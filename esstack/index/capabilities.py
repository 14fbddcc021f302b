"""Asks the server what it can do. No other module guesses from a version or a licence."""

import re
from typing import Any

from esstack.core.languages import LANGUAGE_NAMES
from esstack.index.connection import Client
from esstack.index.errors import RefusedError, suppress_status
from esstack.index.requests import fused_search

NO_INDEX = "esstack-.none*"  # A request is checked against the licence even if it matches no index.
HIDDEN = "(not shown to this user)"
UNAVAILABLE = 403, 404, 410  # To this login, or on this kind of cluster.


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
    if language in LANGUAGE_NAMES:
        with suppress_status(400, 403):  # Asking takes a privilege that ingest does not otherwise need.
            client.indices.analyze(analyzer=LANGUAGE_NAMES[language], text="probe")
            return True
    return False


def version(client: Client) -> str:
    """From `_nodes`, since the core distribution does not answer `GET /`."""
    with suppress_status(*UNAVAILABLE):
        nodes = client.nodes.info(filter_path="nodes.*.version")["nodes"]
        return ", ".join(sorted({node["version"] for node in nodes.values()})) or HIDDEN
    return HIDDEN


def licence(client: Client) -> str:
    with suppress_status(*UNAVAILABLE):
        if held := client.license.get()["license"]:
            return f"{held['type']} ({held['status']})"
    return HIDDEN


def searches_served(client: Client) -> int | None:
    """By the busiest node since it started, if this user may know."""
    with suppress_status(*UNAVAILABLE):
        path = "nodes.*.indices.search.query_total"
        nodes = client.nodes.stats(metric="indices", index_metric="search", filter_path=path)["nodes"]
        return max((node["indices"]["search"]["query_total"] for node in nodes.values()), default=None)
    return None
