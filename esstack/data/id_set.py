"""Remembers ids on disk, so that memory does not grow with the catalogue."""

import sqlite3


class IdSet:
    def __init__(self) -> None:
        self._database = sqlite3.connect(
            ""
        )  # A temporary file that SQLite itself removes, even after a kill.
        self._database.execute(
            "CREATE TABLE ids (id TEXT PRIMARY KEY, row INTEGER, digest INTEGER) WITHOUT ROWID"
        )

    def add(self, id: str, row: int = 0, digest: int = 0) -> int | None:
        """The row of an earlier sighting, if there was one."""
        if self._database.execute("INSERT OR IGNORE INTO ids VALUES (?, ?, ?)", (id, row, digest)).rowcount:
            return None
        return self.row(id)

    def came_with(self, id: str, digest: int) -> bool:
        query = "SELECT 1 FROM ids WHERE id = ? AND digest = ?"
        return self._database.execute(query, (id, digest)).fetchone() is not None

    def __contains__(self, id: str) -> bool:
        return self.row(id) is not None

    def close(self) -> None:
        self._database.close()

    def row(self, id: str) -> int | None:
        found = self._database.execute("SELECT row FROM ids WHERE id = ?", (id,)).fetchone()
        return int(found[0]) if found else None
