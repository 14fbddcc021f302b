"""The rows of a catalogue file that cannot be loaded."""

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.table import Table

MAX_PROBLEMS_SHOWN = 20


class BadRows:
    def __init__(self, table: Table, *, skip: bool) -> None:
        self._table, self._skip = table, skip
        self._problems: list[str] = []
        self.numbers: set[int] = set()

    def add(self, number: int, problem: str) -> None:
        self.numbers.add(number)
        if self._skip:
            log.warning("Skipped %s: %s.", self._table.where(number), problem)
        elif len(self._problems) < MAX_PROBLEMS_SHOWN:
            self._problems.append(f"\n  {self._table.where(number)}: {problem}")

    def raise_unless_skipped(self, good: int) -> None:
        if self._problems:
            raise DataError(
                f"{len(self.numbers):,} of {good + len(self.numbers):,} rows cannot be loaded, so nothing was. "
                f"Mend them, or leave them out with --skip-bad-rows:{''.join(self._problems)}"
            )
