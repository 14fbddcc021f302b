"""Keeps vectors by the hash of their text, so that an ingest embeds only what is new."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from esstack.files import fingerprint
from esstack.models.encoder import Encoder
from esstack.models.info import Floats

DECIMALS = 4  # Finer than the int8 model's own error, and half as much JSON to send.


class CachedEncoder:
    def __init__(self, encoder: Encoder, home: Path, *, prompt: str, tokens: int) -> None:
        self._encoder, self._prompt, self._tokens = encoder, prompt, tokens
        info = encoder.info
        self._path = home / "vectors" / f"{fingerprint([info.weights_hash, info.runtime, prompt, tokens])}.db"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self._connect()) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (hash BLOB UNIQUE, vector BLOB)")

    def encode(self, texts: Sequence[str]) -> tuple[Floats, int]:
        """The vectors, and how many of them had to be computed."""
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with closing(self._connect()) as database:
            marks = ",".join("?" * len(keys))
            known = dict(database.execute(f"SELECT hash, vector FROM vectors WHERE hash IN ({marks})", keys))
            missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
            if missing:
                vectors = self._encoder.encode(
                    list(missing.values()), prompt=self._prompt, tokens=self._tokens
                )
                new = {key: row.tobytes() for key, row in zip(missing, vectors.astype("<f2"), strict=True)}
                with database:
                    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new.items())
                known |= new
        stored = np.frombuffer(b"".join(known[key] for key in keys), "<f2").reshape(len(keys), -1)
        return stored.astype(np.float32).round(DECIMALS), len(missing)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=120)
