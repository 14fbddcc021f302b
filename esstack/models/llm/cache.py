"""Keeps good replies, so that a second run pays for none of them again."""

import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path

from esstack.models.database import cache_transaction
from esstack.models.llm.contracts import Reply
from esstack.records import Usage

SCHEMA = """CREATE TABLE IF NOT EXISTS replies
    (key TEXT PRIMARY KEY, text TEXT, input_tokens INTEGER, output_tokens INTEGER, latency_ms REAL)"""


class ReplyCache:
    def __init__(self, home: Path) -> None:
        self._path = home / "llm" / "replies.db"
        with self._transaction():  # A cache that cannot be used must fail before the first paid call.
            pass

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

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return cache_transaction(self._path, SCHEMA)
