"""Searches, impressions and clicks as JSON Lines, in the User Behavior Insights schema."""

import errno
import os
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from esstack.core.errors import UsageError
from esstack.core.progress import log
from esstack.index.requests import json_lines

RECORD_START = b'{"application":'


class ClickLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and path.stat().st_size and not _starts_with_a_record(path):
            raise UsageError(f"{path} is not a click log, and would be added to. Choose another --click-log.")
        self._append([])

    def search(
        self, text: str, client_id: str, ids: Sequence[str], offset: int, attributes: Mapping[str, Any]
    ) -> str:
        """Logs a page of results, and returns the id that its clicks must carry."""
        query_id = str(uuid.uuid4())
        query = {
            "user_query": text,
            "query_response_hit_ids": ids,
            "query_attributes": {"offset": offset, **attributes},
        }
        shown = [_event("impression", id, position) for position, id in enumerate(ids, offset + 1)]
        try:
            self._append([_stamped(record, query_id, client_id) for record in (query, *shown)])
        except OSError as error:  # A full disk must not take the search down.
            log.warning("Cannot write the click log: %s", error)
        return query_id

    def event(self, action: str, query_id: str, client_id: str, product: str, position: int) -> None:
        self._append([_stamped(_event(action, product, position), query_id, client_id)])

    def _append(self, records: Sequence[dict[str, Any]]) -> None:
        """Opened anew each time, so that the file can be rotated; one write, so that lines never mix."""
        lines = json_lines(*records)
        with open(
            self._path, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            if file.seekable() and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A full disk tore the last line, which must not swallow these.
                    lines = b"\n" + lines
            if file.write(lines) != len(lines):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _starts_with_a_record(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(len(RECORD_START))
    return RECORD_START.startswith(start.partition(b"\n")[0])  # The first line may be torn.


def _event(action: str, product: str, position: int) -> dict[str, Any]:
    attributes = {
        "object": {"object_id": product, "object_id_field": "id"},
        "position": {"ordinal": position},
    }
    return {"action_name": action, "event_attributes": attributes}


def _stamped(record: Mapping[str, Any], query_id: str, client_id: str) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return {
        "application": "esstack",
        "query_id": query_id,
        "client_id": client_id,
        "timestamp": now,
        **record,
    }
