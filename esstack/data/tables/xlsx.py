"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.streams import unpacked
from esstack.data.tables.table import Dialect, Table, best_header_fit, table_from_grid

MAX_XLSX_TEXT = 400 << 20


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
    with unpacked(path) as file, file.open("rb") as stream:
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
