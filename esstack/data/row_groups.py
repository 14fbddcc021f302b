"""Gathers rows by a key, on disk, so that a file need be neither sorted nor small."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Generic, TypeVar

T = TypeVar("T")


class RowGroups(Generic[T]):
    """Gives the groups in the order of their first rows, as often as asked."""

    def __init__(self, keyed: Iterable[tuple[str | int, T]]) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)  # A temporary file.
        weakref.finalize(self, self._database.close)
        self._database.executescript("CREATE TABLE rows (key, row BLOB); CREATE INDEX by_key ON rows (key)")
        pickled = ((key, pickle.dumps(row)) for key, row in keyed)
        self._database.executemany("INSERT INTO rows VALUES (?, ?)", pickled)
        self._database.executescript(
            "CREATE TABLE places (first, own, PRIMARY KEY (first, own)) WITHOUT ROWID;"
            "INSERT INTO places SELECT min(rowid) OVER (PARTITION BY key), rowid FROM rows"
        )

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(DISTINCT first) FROM places").fetchone()[0])

    def __iter__(self) -> Iterator[list[T]]:
        query = "SELECT first, row FROM places CROSS JOIN rows ON rows.rowid = own ORDER BY first, own"
        for _, group in groupby(self._database.execute(query), itemgetter(0)):
            yield [pickle.loads(row) for _, row in group]
