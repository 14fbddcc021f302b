"""Reads the files of public data sets, whose columns have fixed names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from esstack.core.errors import DataError
from esstack.data.tables.opening import open_table
from esstack.data.tables.parquet import require_columns
from esstack.data.tables.table import Dialect
from esstack.data.tables.values import as_text


class Rows:
    """Iterates over each row's place, for messages, and its cells as text. An empty cell is ""."""

    def __init__(self, path: Path, needed: Sequence[str], filled: Sequence[str] = ()) -> None:
        """The file must have the `needed` columns, and every row a value for those that are `filled`."""
        self._table, _ = open_table(path, {name: [name] for name in [*filled, *needed]}, Dialect())
        self._filled = filled
        require_columns(path, list(self._table.headers), [*filled, *needed])

    def __iter__(self) -> Iterator[tuple[str, dict[str, str]]]:
        for number, cells in self._table.rows():
            if empty := [name for name in self._filled if name not in cells]:
                raise DataError(f"{self._table.where(number)} has no {empty[0]}.")
            yield (
                self._table.where(number),
                defaultdict(str, {name: as_text(cell) for name, cell in cells.items()}),
            )

    def count(self) -> int:
        return sum(1 for _ in self)
