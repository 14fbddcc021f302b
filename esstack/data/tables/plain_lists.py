"""Files of one entry a line with no header, as typed in an editor or saved by a spreadsheet."""

import csv
from collections.abc import Iterator
from pathlib import Path

from esstack.core.errors import DataError
from esstack.data.tables.streams import format_suffix, not_text, text_encoding, text_lines
from esstack.data.tables.table import Dialect, tidy


def plain_rows(path: Path, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """The number and the filled cells of each line that has any. Only in a CSV or TSV file are there several."""
    has_cells = format_suffix(path) in (".csv", ".tsv")
    for number, line in enumerate(text_lines(path, text_encoding(path, dialect)), 1):
        if number == 1 and "\0" in line.rstrip("\0\r\n"):
            raise not_text(path)
        if number == 1 and line.startswith("sep="):  # A hint for Excel.
            continue
        try:
            splits = (next(dialect.csv_reader([line], delimiter)) for delimiter in ",;\t")
            cells = max(splits, key=len) if has_cells else [line]
        except csv.Error as error:
            raise DataError(f"{path.name}, line {number}: {error}.") from None
        if filled := tidy(cells):
            yield number, filled
