"""CSV and its relatives."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from esstack.core.errors import DataError
from esstack.data.tables.streams import not_text, text_encoding, text_lines
from esstack.data.tables.table import (
    HEADER_SEARCH_ROWS,
    MAX_FIELD_CHARACTERS,
    Dialect,
    Table,
    UnendedRow,
    best_header_fit,
    table_from_grid,
)

DELIMITERS = ",\t;|"


def read_delimited(path: Path, dialect: Dialect) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    encoding = text_encoding(path, dialect)
    top = [
        line[:50_000] for line in islice(filter(str.strip, text_lines(path, encoding)), HEADER_SEARCH_ROWS)
    ]
    if any("\0" in line for line in top[:1]):
        raise not_text(path)

    def fit(delimiter: str) -> tuple[int, int]:
        rows = (row for line in top for row in csv.reader([line], delimiter=delimiter))
        return best_header_fit(rows, dialect.known)

    delimiter = max(DELIMITERS, key=fit)

    def grid() -> Iterator[list[str]]:
        last_line = ""

        def lines() -> Iterator[str]:
            nonlocal last_line
            for last_line in text_lines(path, encoding):  # noqa: UP028
                yield last_line

        # Strict, or a quote that is never closed would swallow the rows after it.
        reader = dialect.csv_reader(lines(), delimiter, strict=True)
        line = 0
        try:
            for row in reader:
                if (
                    delimiter == "\t"
                    and reader.line_num > line + 1
                    and any(c.count("\t") >= len(row) for c in row)
                ):
                    raise csv.Error("a quote swallows the rows after it")
                line = reader.line_num
                yield row if last_line.endswith(("\n", "\r")) else UnendedRow(row)
        except csv.Error as error:
            raise DataError(
                f"{path.name}, line {line + 1}: {_cause(error)}. A value that starts with a quote must end with one, "
                'and a quote inside it is written twice (""). If quotes are just text here, pass --no-quotes.'
            ) from None

    return table_from_grid(path, grid, dialect, delimiter)


def _cause(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a field is over the limit of {MAX_FIELD_CHARACTERS:,} characters"
    if "end of data" in str(error):
        return "the file ends inside a quoted value, as if it was cut off"
    return str(error)
