"""Reads the service's own log, in the User Behavior Insights schema."""

import sys
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.streams import format_suffix, open_bytes, reading
from esstack.data.tables.table import MAX_ROW_CHARACTERS

LINES_SNIFFED = 200  # A rotated log may begin with events.


@dataclass(frozen=True, slots=True)
class LoggedSearch:
    text: str
    client: str
    time: float
    ids: tuple[str, ...]
    attributes: dict[str, Any]
    events: set[tuple[str, str]]
    """Actions, each with its product. A double click is one click."""


def is_service_log(path: Path) -> bool:
    if format_suffix(path) in (".parquet", ".xlsx", ".xlsm"):
        return False
    lines = islice(_lines(path), LINES_SNIFFED)
    return any(line.startswith(b"{") and b'"query_response_hit_ids"' in line for line in lines)


def read_searches(path: Path, hint: str = "") -> list[LoggedSearch]:
    """`hint` ends the message about a file that is no log."""
    searches: dict[str, LoggedSearch] = {}
    events: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    damaged = []
    for number, line in enumerate(_lines(path), 1):
        # A search's own record lists what it showed.
        if not line.strip() or (b'"impression"' in line[:300] and b'"user_query"' not in line):
            continue
        try:
            record = orjson.loads(line)
            if "user_query" in record:
                stamp = record.get("timestamp")
                searches[record["query_id"]] = LoggedSearch(
                    sys.intern(record["user_query"]),
                    str(record.get("client_id") or ""),
                    datetime.fromisoformat(stamp).timestamp() if stamp else float("nan"),
                    tuple(map(sys.intern, record["query_response_hit_ids"])),
                    dict(record.get("query_attributes", {})),
                    events[record["query_id"]],
                )
            else:
                product = str(record["event_attributes"]["object"]["object_id"])
                events[record["query_id"]].add((record["action_name"], product))
        except (ValueError, KeyError, AttributeError, TypeError):
            damaged.append(number)
            if not searches and len(damaged) > LINES_SNIFFED:
                break
    if damaged and not searches:
        raise DataError(f"{path.name}, line {damaged[0]} is no record of a click log.{hint}")
    if damaged:
        log.warning(
            "Damaged lines of %s are left out: %d, the first being line %d.",
            path.name,
            len(damaged),
            damaged[0],
        )
    return list(searches.values())


def _lines(path: Path) -> Iterator[bytes]:
    """As bytes, since a torn line may end inside a character."""
    with reading(path), open_bytes(path) as stream:
        for line in iter(lambda: stream.readline(MAX_ROW_CHARACTERS), b""):
            yield line.removeprefix(BOM_UTF8)
