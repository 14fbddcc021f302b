"""Keeps good replies, so that a second run pays for none of them again."""

import json
from pathlib import Path

from esstack.core import Usage
from esstack.models.database import cache_transaction
from esstack.models.llm.contracts import Reply

REPLIES = """CREATE TABLE IF NOT EXISTS replies
    (key TEXT PRIMARY KEY, text TEXT, input_tokens INTEGER, output_tokens INTEGER, latency_ms REAL)"""
CHOICES = "CREATE TABLE IF NOT EXISTS choices (key TEXT PRIMARY KEY, details TEXT)"


class ReplyCache:
    def __init__(self, home: Path) -> None:
        self._path = home / "llm" / "replies.db"
        # A cache that cannot be used must fail before the first paid call.
        with cache_transaction(self._path, REPLIES, CHOICES):
            pass

    def get(self, key: str) -> Reply | None:
        with cache_transaction(self._path, REPLIES, CHOICES) as database:
            query = """SELECT text, input_tokens, output_tokens, latency_ms, details
                FROM replies LEFT JOIN choices USING (key) WHERE key = ?"""
            row = database.execute(query, (key,)).fetchone()
        if row is None:
            return None
        return Reply(row[0], Usage(row[1], row[2]), latency_ms=row[3], **json.loads(row[4] or "{}"))

    def put(self, key: str, reply: Reply) -> None:
        text = reply.text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair.
        row = (key, text, reply.usage.input_tokens, reply.usage.output_tokens, reply.latency_ms)
        with cache_transaction(self._path, REPLIES, CHOICES) as database:
            database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", row)
            details = json.dumps({"probabilities": reply.probabilities, "trace": reply.trace})
            database.execute("INSERT OR REPLACE INTO choices VALUES (?, ?)", (key, details))
