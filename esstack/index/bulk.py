"""Writes documents in bulk. A 200 reply can hide failures, so each item is checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.requests import json_lines

Versions = Mapping[str, Mapping[str, int]]
"""By id, the state that each document was read in. A write is refused with 409 if that has changed."""


@dataclass
class BulkResult:
    written: int = 0
    rejected: dict[str, str] = field(default_factory=dict)
    """The reason, by document id."""
    overwritten: list[str] = field(default_factory=list)


def write_documents(
    client: Client, alias: str, documents: Mapping[str, Any], versions: Versions | None = None
) -> BulkResult:
    """Index each document under its id, or delete it if it is None. Safe to repeat."""
    result = BulkResult()
    pending = list(documents)

    def write_pending() -> None:
        reply = client.bulk(
            index=alias,
            operations=[b"".join(_operation(id, documents[id], versions) for id in pending)],  # type: ignore[list-item]
            require_alias=True,  # Else a write to a deleted index would quietly make a new one.
            filter_path="items.*.status,items.*.error",
        )
        again: dict[str, RefusedError] = {}
        for id, item in zip(pending, reply["items"], strict=True):
            (outcome,) = item.values()
            if "error" not in outcome:
                result.written += 1
                if outcome["status"] == 200:
                    result.overwritten.append(id)
                continue
            refusal = RefusedError(outcome["status"], outcome["error"], f"the document '{id}'")
            if refusal.passing:
                again[id] = refusal
            elif refusal.status == 400:
                result.rejected[id] = refusal.reason
            else:
                raise refusal
        pending[:] = again
        if again:
            raise again[pending[0]]

    if pending:
        client.retrying(write_pending)
    return result


def _operation(id: str, document: Any, versions: Versions | None) -> bytes:
    target = {"_id": id, **(versions or {}).get(id, {})}
    if document is None:
        return json_lines({"delete": target})
    action = {"create" if versions is not None and id not in versions else "index": target}
    return json_lines(action, document)
