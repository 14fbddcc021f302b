"""Parquet and xlsx."""

import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.parquet import parquet_columns, parquet_rows
from esstack.data.tables.streams import DECOMPRESSORS, open_bytes, reading
from esstack.data.tables.table import Dialect, Table, best_header_fit, table_from_grid, table_from_objects

MAX_XLSX_TEXT = 400 << 20


def read_parquet(path: Path, dialect: Dialect) -> Table:
    def objects() -> Iterator[tuple[int, Any]]:
        with _unpacked(path) as file:
            columns = [name for name in parquet_columns(file) if not name.startswith("__index_level_")]
            for number, row in enumerate(parquet_rows(file, columns), 1):
                yield number, {name: decoded(name, cell) for name, cell in row.items()}

    def decoded(column: str, cell: Any) -> Any:
        """Some writers store text as plain bytes."""
        if isinstance(cell, dict):
            return {key: decoded(column, part) for key, part in cell.items()}
        if isinstance(cell, list):
            return [decoded(column, part) for part in cell]
        try:
            return cell.decode(dialect.encoding or "utf-8") if isinstance(cell, bytes) else cell
        except UnicodeError:
            raise DataError(
                f"The column {column} of {path.name} holds bytes that are not {dialect.encoding or 'UTF-8'} text. "
                "Name their --encoding, or save the file without that column."
            ) from None

    return table_from_objects(path.name, objects, "row")


def read_xlsx(path: Path, dialect: Dialect) -> Table:
    with _workbook(path) as book:
        fits = {sheet.title: best_header_fit(_cells(sheet), dialect.known) for sheet in book.worksheets}
    name = dialect.sheet or max(fits, key=fits.__getitem__)
    if name not in fits or (not dialect.sheet and list(fits.values()).count(fits[name]) > 1):
        raise DataError(f"{path.name} has the sheets {', '.join(fits)}. Choose one with --sheet.")
    if len(fits) > 1:
        log.info("Reading only the sheet '%s' of: %s.", name, ", ".join(fits))

    def grid() -> Iterator[Sequence[Any]]:
        with _workbook(path) as book:
            yield from _cells(book[name])

    return table_from_grid(path, grid, dialect)


def _cells(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, and the rows past it would be lost.
    for row in sheet.iter_rows():
        cells = [_shown(cell) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        yield cells


def _shown(cell: Any) -> Any:
    """123 in the format 00000 is shown, and meant, as 00123."""
    if type(cell.value) is int and re.fullmatch(r"00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value.replace("_x000D_", "") if isinstance(cell.value, str) else cell.value


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that it skips.
    with _unpacked(path) as file, file.open("rb") as stream:
        try:
            # Rows are streamed, but a workbook keeps its distinct texts in one table, which is held whole.
            with zipfile.ZipFile(stream) as archive:
                if (
                    sum(part.file_size for part in archive.infolist() if "sharedStrings" in part.filename)
                    > MAX_XLSX_TEXT
                ):
                    raise DataError(
                        f"{path.name} holds over {MAX_XLSX_TEXT >> 20} MB of text, the limit for xlsx. Save it as CSV."
                    )
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
                yield book
        except (SyntaxError, ValueError, TypeError) as error:
            raise DataError(f"{path.name} is not a readable xlsx workbook: {error}") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """These formats are read out of order, which a compressed stream cannot do."""
    with reading(path):
        if path.suffix.lower() not in DECOMPRESSORS:
            yield path
            return
        with tempfile.TemporaryDirectory() as folder:
            with open_bytes(path) as source, Path(folder, path.stem).open("wb") as copy:
                shutil.copyfileobj(source, copy)
            yield Path(folder, path.stem)
