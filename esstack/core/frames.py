"""Results as rows: for a DataFrame, and for display in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import Any

from esstack.core.errors import import_extra

Record = dict[str, Any]
MOST_ROWS_SHOWN = 50


class Tabular:
    def to_records(self) -> list[Record]:
        """Tidy rows, which Polars and Arrow take too."""
        raise NotImplementedError

    def to_df(self) -> Any:
        """As a pandas DataFrame."""
        return data_frame(self.to_records())

    def _repr_html_(self) -> str:
        records = self.to_records()
        more = [f"The first {MOST_ROWS_SHOWN} of {len(records):,} rows."] * (len(records) > MOST_ROWS_SHOWN)
        return as_html(text_table(records[:MOST_ROWS_SHOWN]), more if records else ["Nothing found."])


def data_frame(records: Sequence[Record]) -> Any:
    return import_extra("pandas", "notebook").DataFrame(records)


def text_table(records: Sequence[Record]) -> list[list[str]]:
    """The first row is the header."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.3f}" if abs(value) <= 1 else f"{value:.1f}"
        return "-" if value is None else str(value)

    names = list({name: None for record in records for name in record})
    return [names, *([cell(record.get(name)) for name in names] for record in records)]


def printable(text: str) -> str:
    """A catalogue's text must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else " " for character in text)


def aligned(table: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    )


def as_html(table: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> str:
    def text(value: str) -> str:
        return escape(value).replace(
            "$", "<span>$</span>"
        )  # Jupyter would typeset what lies between two prices.

    rows = (
        "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in row)
        for number, row in enumerate(table)
        for tag in ["td" if number else "th"]
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table>{body}</table>" + "".join(f"<p>{text(note)}</p>" for note in notes)


def as_preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"
