"""The SQLite caches. Each use has its own connection, so threads and processes share them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from esstack.core.errors import ModelError


@contextmanager
def cache_transaction(path: Path, *tables: str) -> Iterator[sqlite3.Connection]:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=120)) as database, database:
            for table in tables:
                database.execute(table)
            yield database
    except (sqlite3.Error, OSError) as error:
        raise ModelError(
            f"Cannot use the cache {path}: {error}. Delete it, free some disk space, or set another ESSTACK_HOME."
        ) from error
