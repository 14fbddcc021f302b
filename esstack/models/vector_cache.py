"""Keeps vectors by the hash of their text, so that an ingest embeds only what is new."""

import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np

from esstack.core.files import fingerprint
from esstack.models.database import cache_transaction
from esstack.models.encoder import Encoder
from esstack.models.info import Floats

DECIMALS = 4  # Finer than the int8 model's own error, and half as much JSON to send.


SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (hash BLOB UNIQUE, vector BLOB)"
SLICE_TOKENS = 96_000  # A few seconds' work: the most that an interruption loses, or has to wait for.


class CachedEncoder:
    def __init__(self, encoder: Encoder, home: Path, *, prompt: str, tokens: int) -> None:
        self._encoder, self._prompt, self._tokens = encoder, prompt, tokens
        # The prompt's vector stands for all else that shapes a vector, such as the tokenizer and the compiler.
        probe = encoder.encode(["Mug"], prompt=prompt).tolist()
        identity = [encoder.info.weights_hash, probe, prompt, tokens + encoder.added_tokens(prompt)]
        self._path = home / "vectors" / f"{fingerprint(identity)}.db"
        self.stopped = threading.Event()

    def encode(self, texts: Sequence[str]) -> tuple[Floats, int]:
        """The vectors, and how many of them had to be computed."""
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with cache_transaction(self._path, SCHEMA) as database:
            marks = ",".join("?" * len(keys))
            known = dict(database.execute(f"SELECT hash, vector FROM vectors WHERE hash IN ({marks})", keys))
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        pending, size = list(missing), max(1, SLICE_TOKENS // self._tokens)
        for start in range(0, len(pending), size):
            if self.stopped.is_set():
                raise CancelledError
            part = pending[start : start + size]
            vectors = self._encoder.encode(
                [missing[key] for key in part], prompt=self._prompt, tokens=self._tokens
            )
            new = {key: row.tobytes() for key, row in zip(part, vectors.astype("<f2"), strict=True)}
            with cache_transaction(self._path, SCHEMA) as database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new.items())
            known |= new
        stored = np.frombuffer(b"".join(known[key] for key in keys), "<f2").reshape(len(keys), -1)
        return stored.astype(np.float32).round(DECIMALS), len(missing)
