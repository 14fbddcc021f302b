"""Decides from all of a column's values what it holds, and how its numbers and dates are written."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from esstack.core import AttributeType
from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.table import Dialect, Table
from esstack.data.tables.values import BLANKS, BOOLEANS, SERIAL_DATE, as_text, date_readings, number_readings

CODE_NAME = re.compile(
    r"(^|_)(id|sku|ean|upc|gtin|isbn|asin|mpn|barcode|code|model|zip|postcode|phone|related)s?(_no|_number|_?\d*)$"
)
CODE_VALUE = re.compile(r"0\d+|\d{16,}")
DATE_NAME = re.compile(
    r"(^|_)(date|fecha|дата)|(date|datum|日|日付|日時|timestamp)$|(^|_)(valid|available)_(from|to|until)$"
    r"|(^|_)(added|created|updated|modified|published|released?|launch(ed)?|expires|expiry)(_at|_on)?$"
)
WHAT_TO_PASS = {"number": "--decimal . or --decimal ,", "date": "--dates dmy or --dates mdy"}


def _readings(kind: str, cell: Any) -> Mapping[str, Any]:
    """The cell's value as that kind, under each convention that fits it."""
    if kind == "boolean":
        value = cell if isinstance(cell, bool) else BOOLEANS.get(as_text(cell).lower())
        return {} if value is None else {"": value}
    if kind == "date":
        return date_readings(as_text(cell))
    if isinstance(cell, str):
        return number_readings(cell)
    is_number = isinstance(cell, int | float | Decimal) and not isinstance(cell, bool) and math.isfinite(cell)
    return dict.fromkeys(".,", float(cell)) if is_number else {}


@dataclass
class KindEvidence:
    """For one column being of one kind."""

    only: Counter[str] = field(default_factory=Counter)
    """Values that fit a single convention, by that convention."""
    ambiguous: tuple[int, str] | None = None
    """The first value that conventions read differently, and its row."""


class ColumnSurvey:
    def __init__(self, name: str, kind: AttributeType | None = None, *, is_money: bool = False) -> None:
        """With `kind` the column is of that kind, and a value that is not is its row's fault."""
        self.name, self.fixed, self.values = name, kind, 0
        self.is_money = is_money
        self.serial_date: tuple[int, str] | None = None
        """The first value that could be one, and its row."""
        kinds: Sequence[AttributeType] = ("number", "boolean", "date")
        if DATE_NAME.search(name):  # Only the header tells a spreadsheet's serial dates from numbers.
            kinds = ("date", "number", "boolean")
        if kind or CODE_NAME.search(name):
            kinds = [kind] if kind and kind != "keyword" else []
        self.possible = {candidate: KindEvidence() for candidate in kinds}

    def see(self, row: int, cell: Any) -> bool:
        """False if the column's kind is fixed and the cell is not of it."""
        if isinstance(cell, list):
            return all([self.see(row, part) for part in cell])  # noqa: C419 - every part must be seen.
        if not self.possible or _is_blank(cell):
            return True
        self.values += 1
        if self.serial_date is None and SERIAL_DATE.fullmatch(text := as_text(cell)):
            self.serial_date = row, text
        if not self.fixed and isinstance(cell, str | int) and CODE_VALUE.fullmatch(str(cell)):
            self.possible = {}
        for kind, evidence in list(self.possible.items()):
            readings = _readings(kind, cell)
            if not readings:
                if self.fixed:
                    return False
                del self.possible[kind]
            elif len(readings) == 1:
                evidence.only[next(iter(readings))] += 1
            elif evidence.ambiguous is None and len(set(readings.values())) > 1:
                evidence.ambiguous = row, as_text(cell)
        return True


@dataclass(frozen=True)
class Column:
    kind: AttributeType
    convention: str = ""

    def value(self, cell: Any, text: Callable[[Any], str] = as_text) -> Any:
        """None for a blank."""
        if isinstance(cell, list):
            return [value for part in cell if (value := self.value(part, text)) is not None] or None
        if self.kind == "keyword":
            return text(cell) or None
        if _is_blank(cell):
            return None
        readings = _readings(self.kind, cell)
        value = readings.get(self.convention, next(iter(readings.values())))
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def settle(surveys: Sequence[ColumnSurvey], table: Table, dialect: Dialect) -> dict[str, Column]:
    """A column that cannot tell its convention follows the rest of the file; if that cannot either, this raises."""
    told = {"number": dialect.decimal, "date": dialect.dates, "boolean": None}
    usual = {kind: given or _usual_convention(surveys, kind) for kind, given in told.items()}
    columns = {}
    for survey in surveys:
        columns[survey.name] = Column(survey.fixed or "keyword")
        for kind, evidence in survey.possible.items() if survey.values else ():
            own = set(evidence.only)
            # "8,10" among prices like 9.99 is a list of sizes.
            if not survey.fixed and (len(own) > 1 or (own == {","} and usual[kind] == ".")):
                continue
            convention = told[kind] or (next(iter(own)) if len(own) == 1 else None if own else usual[kind])
            if len(own) == 1 and {"number": "decimal", "date": "dates"}.get(kind) in dialect.kept:
                (convention,) = own
            # What only guessed columns suggest must not turn a price of 1,299 into 1.299.
            is_money = survey.is_money and not told[kind] and not own
            if is_money and evidence.ambiguous and convention and convention in evidence.ambiguous[1]:
                convention = None
            if convention is None and evidence.ambiguous:
                row, text = evidence.ambiguous
                if kind != "number" or is_money or own or "," in text or table.delimiter == ";":
                    raise DataError(
                        f"{table.where(row)}: '{text}' in the column {table.headers[survey.name]} can be read in "
                        f"two ways. Say which with {WHAT_TO_PASS[kind]}"
                    )
            columns[survey.name] = Column(kind, convention or ".")
            break
        _report_serial_date(survey, columns[survey.name], table)
    return columns


def _report_serial_date(survey: ColumnSurvey, column: Column, table: Table) -> None:
    if survey.serial_date is None:
        return
    row, text = survey.serial_date
    found = f"{table.where(row)}: {text} in the column {table.headers[survey.name]}"
    if column.kind == "date":
        log.warning("%s is read as a spreadsheet's number for the date %s.", found, column.value(text))
    elif DATE_NAME.search(survey.name):
        cause = "the index has no dates there" if survey.fixed else "other values there are not dates"
        log.warning("%s may be a spreadsheet's number for a date, but is kept as it is: %s.", found, cause)


def _usual_convention(surveys: Sequence[ColumnSurvey], kind: Any) -> str | None:
    """What the columns known to be of this kind use, or else most values of the others."""
    for group in ([survey for survey in surveys if survey.fixed], surveys):
        votes = sum(
            (survey.possible[kind].only for survey in group if kind in survey.possible), Counter[str]()
        )
        if votes:
            return votes.most_common(1)[0][0]
    return None


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) < 5 and cell.lower() in BLANKS
