"""Keeps good replies, so that a second run pays for none of them again."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from esstack.core import Usage
from esstack.models.database import cache_transaction
from esstack.models.llm.contracts import Reply

SCHEMA = """CREATE TABLE IF NOT EXISTS replies
    (key TEXT PRIMARY KEY, text TEXT, input_tokens INTEGER, output_tokens INTEGER, latency_ms REAL)"""
CHOICES = "CREATE TABLE IF NOT EXISTS choices (key TEXT PRIMARY KEY, details TEXT)"


class ReplyCache:
    def __init__(self, home: Path) -> None:
        self._path = home / "llm" / "replies.db"
        with self._transaction():  # A cache that cannot be used must fail before the first paid call.
            pass

    def get(self, key: str) -> Reply | None:
        with self._transaction() as database:
            query = """SELECT text, input_tokens, output_tokens, latency_ms, details
                FROM replies LEFT JOIN choices USING (key) WHERE key = ?"""
            row = database.execute(query, (key,)).fetchone()
        if row is None:
            return None
        return Reply(row[0], Usage(row[1], row[2]), latency_ms=row[3], **json.loads(row[4] or "{}"))

    def put(self, key: str, reply: Reply) -> None:
        text = reply.text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair.
        row = (key, text, reply.usage.input_tokens, reply.usage.output_tokens, reply.latency_ms)
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", row)
            details = json.dumps({"probabilities": reply.probabilities, "trace": reply.trace})
            database.execute("INSERT OR REPLACE INTO choices VALUES (?, ?)", (key, details))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with cache_transaction(self._path, SCHEMA) as database:
            database.execute(CHOICES)
            yield database
