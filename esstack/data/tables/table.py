"""What every file format is read into."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from esstack.core import AttributeType
from esstack.core.errors import DataError
from esstack.core.field_names import Roles, column_name
from esstack.core.languages import language_of
from esstack.core.settings.sections import FileSettings

MAX_FIELD_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 4_000_000
MAX_COLUMNS = 400
MAX_NESTING = 16
HEADER_SEARCH_ROWS = 30
UNNAMED_COLUMNS = 20


class Cells(dict[str, Any]):
    """By column name. A value is text, a number, a boolean, a date or a list of them; empty cells are absent."""

    variants: Sequence[tuple[int, "Cells"]] = ()
    """Of a product, each with the number of its row. Their cells go by the names of fields."""
    of_given_variants = False
    """Whether the cells are only what those variants share."""
    problem = ""
    """What makes it a bad row, if its reader knows."""
    lacks = ""
    """Why it is no whole product, though it may change one."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.spoken_of = []
        """The columns that the row has a cell for, empty or not."""
        for name, cell in pairs:
            self.spoken_of.append(name)
            if (value := tidy(cell)) is not None:
                self[name] = value


Rows = Iterator[tuple[int, Cells]]


class UnendedRow(list[str]):
    """The last row of a text file, if no line end follows it."""


class CutOffError(DataError):
    """Raised in place of a table's last row, when all the others have been read."""

    def __init__(self, path: Path, number: int, problem: str) -> None:
        super().__init__(f"{path.name}, row {number}: {problem}.")
        self.number, self.problem = number, problem


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always tell about itself."""

    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    quotes: bool = True
    language: str = "en"
    known: Collection[str] = field(default=(), repr=False)
    """Column names to look for, by which the header is found."""
    nested: Collection[str] = field(default=(), repr=False)
    """The columns whose lists of objects are not to be flattened."""
    kept: Collection[str] = field(default=(), repr=False)
    """The settings that were given for an earlier file. A column that shows its own convention overrules them."""

    @classmethod
    def of(cls, settings: FileSettings, locale: str | None = None) -> "Dialect":
        language = language_of((locale or settings.locale).split(",")[0].replace("all", "us"))
        return cls(
            settings.encoding, settings.decimal, settings.dates, settings.sheet, settings.quotes, language
        )

    def csv_reader(self, lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True, quoting=quoting)


@dataclass(frozen=True)
class Table:
    name: str
    headers: Mapping[str, str]
    """As written in the file, by column name."""
    rows: Callable[[], Rows]
    unit: str = "row"
    delimiter: str = ""
    nested: Collection[str] = ()
    """The columns that hold lists of objects."""
    variant_headers: Mapping[str, str] = field(default_factory=dict)
    """As written in the file, by field."""
    kinds: Mapping[str, AttributeType] = field(default_factory=dict)
    """What the file's format says that fields hold."""

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


def header_fit(row: Sequence[Any], known: Collection[str]) -> tuple[int, int]:
    """The header is the early row that names the most known columns, then the widest."""
    names = {column_name(str(cell)[:200]).replace("_", "") for cell in row if cell is not None} - {""}
    return len(names & {name.replace("_", "") for name in known}), len(names)


def best_header_fit(rows: Iterable[Sequence[Any]], known: Collection[str]) -> tuple[int, int]:
    return max((header_fit(row, known) for row in islice(rows, HEADER_SEARCH_ROWS)), default=(0, 0))


def has_header(lines: Iterable[str], roles: Roles) -> bool:
    """Tells a table from a bare list: some line names two known columns, or is nothing but one."""
    known = {name for names in roles.values() for name in names}
    rows = (re.split(r"[,;\t|]", line) for line in lines)
    return any(header_fit(row, known)[0] >= min(2, len(row)) for row in rows)


def table_from_grid(
    path: Path, grid: Callable[[], Iterator[Sequence[Any]]], dialect: Dialect, delimiter: str = ""
) -> Table:
    """A grid of cells with a header somewhere near the top."""
    top = list(islice(grid(), HEADER_SEARCH_ROWS + 100))
    candidates = [row for row in top if any(str(tidy(cell) or "") for cell in row)][:HEADER_SEARCH_ROWS]
    if not candidates:
        raise DataError(f"{path.name} is empty.")
    header = max(candidates, key=lambda row: header_fit(row, dialect.known))
    start = top.index(header) + 1
    written = [str(tidy(cell) or "") for cell in header]
    # Spreadsheets pad a header with hundreds of empty cells. A few may head columns that have no name.
    last = max(position for position, text in enumerate(written) if text)
    written = written[: last + 1 + UNNAMED_COLUMNS]
    names = unique_names(written)

    def rows() -> Rows:
        widths = _RowWidths(len(header), last + 1)
        for number, row in enumerate(islice(grid(), start, None), start + 1):
            if row == header:  # Exports that were joined repeat it.
                continue
            cells = Cells(zip(names, row if delimiter else chain(row, repeat(None)), strict=False))
            if len(row) > len(names) and any(tidy(cell) is not None for cell in row[len(names) :]):
                raise DataError(
                    f"{path.name}, row {number} has {len(row)} cells but the header has {len(names)}. "
                    "Put quotes around a value that holds the separator."
                )
            if not cells:
                continue
            if isinstance(row, UnendedRow) and len(row) < widths.least():
                problem = (
                    f"the file ends after {len(row)} of the row's {len(header)} cells, as if it was cut off. "
                    "If the row is whole, end it with a line break"
                )
                raise CutOffError(path, number, problem)
            widths.see(row)
            yield number, cells

    headers = {name: text or name for name, text in zip(names, written, strict=True)}
    return Table(path.name, headers, rows, delimiter=delimiter)


class _RowWidths:
    """Some programs leave off the empty cells at a row's end, and some write them."""

    def __init__(self, header: int, named: int) -> None:
        self._header, self._named = header, named
        self._seen: set[int] = set()
        self._writes_empty_cells = False

    def see(self, row: Sequence[Any]) -> None:
        self._seen.add(min(len(row), self._header))
        self._writes_empty_cells |= len(row) == self._header and row[-1] == ""

    def least(self) -> int:
        """The fewest cells that a whole row has, going by those seen."""
        return self._header if self._writes_empty_cells else min(self._seen, default=self._named)


def table_from_objects(
    source: str, objects: Callable[[], Iterator[tuple[int, Any]]], unit: str, nested: Collection[str] = ()
) -> Table:
    """Objects that name their own values. Nested ones are flattened: `{"size": {"w": 1}}` has `size_w`."""

    spellings = {spelling for name in nested for spelling in (name, name.title(), name.upper())}
    whole: set[str] = set()

    def flattened() -> Iterator[tuple[int, list[tuple[str, Any]]]]:
        for number, item in objects():
            where = f"{source}, {unit} {number}"
            if not isinstance(item, dict):
                raise DataError(f"{where} is not an object with named values.")
            lists = [key for key in spellings if key in item and _holds_objects(item[key])]
            whole.update(lists)
            rest = {key: value for key, value in item.items() if key not in lists} if lists else item
            yield number, [*flatten(rest, where), *((key, item[key]) for key in lists)]

    written: dict[str, None] = {}
    for _, pairs in flattened():
        written |= dict.fromkeys(key for key, _ in pairs)
        limit_columns(len(written))
    names = dict(zip(written, unique_names(written), strict=True))

    def rows() -> Rows:
        for number, pairs in flattened():
            if cells := Cells((names[key], cell) for key, cell in pairs):
                yield number, cells

    return Table(
        source, {name: key for key, name in names.items()}, rows, unit, nested={names[key] for key in whole}
    )


def unique_names(headers: Iterable[str]) -> list[str]:
    names: list[str] = []
    for position, header in enumerate(headers, 1):
        name = column_name(header)[:100] or f"column_{position}"
        names.append(f"{name}_{position}" if name in names else name)
        limit_columns(len(names))
    return names


def tidy(cell: Any) -> Any:
    """None if the cell is empty."""
    if isinstance(cell, str):
        cell = cell.strip("\0 \t\r\n\u00a0\u200b\ufeff")
        # How exports stop a spreadsheet from taking "00123" for a number, or -1 for a formula.
        if cell.startswith("'") and cell[1:].removeprefix("-").isdigit():
            return cell[1:]
        return (cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell) or None
    if isinstance(cell, list):
        return [value for value in map(tidy, cell) if value is not None] or None
    return None if cell != cell else cell  # NaN is pandas' empty cell.


def _holds_objects(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(part, dict) for part in cell)


def flatten(item: dict[str, Any], where: str, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > MAX_NESTING:
        raise DataError(f"{where} is nested more than {MAX_NESTING} levels deep.")
    for key, value in item.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            yield from flatten(value, where, f"{name}.", depth + 1)
        elif isinstance(value, list) and any(isinstance(part, dict | list) for part in value):
            gathered: dict[str, list[Any]] = {}
            for part in value:
                for inner, leaf in flatten({name: part}, where, "", depth + 1):
                    gathered.setdefault(inner, []).extend(leaf if isinstance(leaf, list) else [leaf])
            yield from gathered.items()
        else:
            yield name, value


def limit_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise DataError(f"The file has more than {MAX_COLUMNS} columns, which is the limit.")
