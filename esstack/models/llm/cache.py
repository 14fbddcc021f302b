"""Keeps good replies, so that a second run pays for none of them again."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from esstack.errors import ModelError
from esstack.models.llm.contracts import Reply
from esstack.records import Usage

SCHEMA = """CREATE TABLE IF NOT EXISTS replies
    (key TEXT PRIMARY KEY, text TEXT, input_tokens INTEGER, output_tokens INTEGER, latency_ms REAL)"""


class ReplyCache:
    """Every call has its own connection, so SQLite's file locks serve threads and processes alike."""

    def __init__(self, home: Path) -> None:
        self._path = home / "llm" / "replies.db"
        with self._transaction() as database:
            database.execute(SCHEMA)

    def get(self, key: str) -> Reply | None:
        with self._transaction() as database:
            query = "SELECT text, input_tokens, output_tokens, latency_ms FROM replies WHERE key = ?"
            row = database.execute(query, (key,)).fetchone()
        return Reply(row[0], Usage(row[1], row[2]), latency_ms=row[3]) if row else None

    def put(self, key: str, reply: Reply) -> None:
        text = reply.text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair.
        row = (key, text, reply.usage.input_tokens, reply.usage.output_tokens, reply.latency_ms)
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", row)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                yield database
        except (sqlite3.Error, OSError) as error:
            raise ModelError(
                f"Cannot use the reply cache {self._path}: {error}. Delete it, or change ESSTACK_HOME."
            ) from error
