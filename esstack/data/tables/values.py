"""Single cells as text, numbers, booleans and dates."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

BLANKS = frozenset({"n/a", "#n/a", "na", "nan", "null", "none", "-", "--", "\\n", "–", "—"})
"""Stand for an empty cell, but only in a column of numbers, booleans or dates."""
BOOLEANS = {
    **dict.fromkeys(
        ("true", "yes", "y", "wahr", "vrai", "verdadero", "ja", "in stock", "in_stock", "instock"), True
    ),
    **dict.fromkeys(
        ("false", "no", "n", "falsch", "faux", "falso", "nein", "out of stock", "out_of_stock", "outofstock"),
        False,
    ),
}
CURRENCY = re.compile(
    r"[A-Z]{0,2}[$€£¥￥₹₩₽₺₪]|円|\b(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK"
    r"|HUF|RON|BGN|TRY|ZAR|SGD|HKD|AED|SAR|KRW|TWD|THB|IDR|MYR|PHP|VND|ILS|UAH|RUB|ARS|CLP|COP|PEN|EGP|NGN|ISK)\b"
    r"|(?<=\d)(?:USD|EUR|GBP)$|^(?:USD|EUR|GBP)(?=\d)|\b(?:kr|zł|Kč|Fr|Rs)\b\.?|[.,]-$"
)
GAPS = re.compile(r"[\s'’]")
NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][+-]\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{group}_]\d{{2}})*(?:[{group}_]\d{{3}})+(?:[{mark}]\d+)?)"
    )
    for mark, group in (".,", ",.")
}
TIME = r"(?:,?[ T]+(\d{1,2}):(\d\d)(?::(\d\d))?\s*([AP]M)?)?"
NUMERIC_DATE = re.compile(rf"(\d{{1,2}}|\d{{4}})([./-])(\d{{1,2}})\2(\d{{4}}|\d{{1,2}}){TIME}", re.IGNORECASE)
NAMED_MONTH_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
DATE_ORDERS = ("dmy", "mdy")
SERIAL_DATE = re.compile(r"[2-7]\d{4}([.,]\d+)?")
"""Days since SERIAL_EPOCH, which is how a spreadsheet holds a date: from 1954 to 2119."""
SERIAL_EPOCH = datetime(1899, 12, 30)


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list):
        return "\n".join(map(as_text, cell))
    if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell))  # An id that a spreadsheet or pandas holds as 123.0.
    if isinstance(cell, bool):
        return str(cell).lower()
    return _iso(cell) if isinstance(cell, date) else str(cell)


@lru_cache(maxsize=50_000)
def number_readings(text: str) -> dict[str, float]:
    """By decimal mark. "1,250" has two readings, "1,25" has one, and "soon" has none."""
    bare = (
        CURRENCY.sub("", unicodedata.normalize("NFKC", text[:60]).replace("−", "-"))
        .strip()
        .replace("- ", "-")
    )
    if "_" in bare:
        return {}
    bare = GAPS.sub("_", bare)
    readings = {
        mark: float(bare.replace("_", "").replace(group, "").replace(mark, "."))
        for mark, group in (".,", ",.")
        if NUMBERS[mark].fullmatch(bare)
    }
    return {mark: value for mark, value in readings.items() if math.isfinite(value)}


@lru_cache(maxsize=50_000)
def date_readings(text: str) -> dict[str, str]:
    """ISO text, by the order (`dmy` or `mdy`) under which the date is valid."""
    if SERIAL_DATE.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return dict.fromkeys(DATE_ORDERS, _iso(SERIAL_EPOCH + timedelta(seconds=seconds)))
    if not 6 <= len(text) <= 40:
        return {}
    if re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            return dict.fromkeys(DATE_ORDERS, _iso(datetime.fromisoformat(text)))
        except ValueError:
            return {}
    if match := NUMERIC_DATE.fullmatch(text):
        return _numeric_date(match)
    clock = ("", " %H:%M", " %H:%M:%S")[min(text.count(":"), 2)]
    for layout in NAMED_MONTH_FORMATS if text[-2:].isdigit() else ():
        with suppress(ValueError):
            return dict.fromkeys(
                DATE_ORDERS, _iso(datetime.strptime(re.sub(r"[-,. ]+", " ", text), layout + clock))
            )
    return {}


def _numeric_date(match: re.Match[str]) -> dict[str, str]:
    first, separator, second, third = match.groups()[:4]
    hour, minute, seconds = (int(part or 0) for part in match.groups()[4:7])
    if match[8]:
        hour = hour % 12 + 12 * (match[8].upper() == "PM")
    if len(first) == 4:
        orders = dict.fromkeys(DATE_ORDERS, (first, second, third))
    elif len(third) == 4 or (len(third) == 2 and (separator == "/" or len(first + second) == 4)):
        year = third if len(third) == 4 else ("20" if third < "69" else "19") + third
        # Nobody writes the month first with dots.
        orders = {"dmy": (year, second, first)} | ({} if separator == "." else {"mdy": (year, first, second)})
    else:
        return {}
    readings = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError):
            readings[order] = _iso(datetime(int(year), int(month), int(day), hour, minute, seconds))
    return readings


def _iso(moment: date) -> str:
    at_midnight = isinstance(moment, datetime) and moment.time() == time() and moment.tzinfo is None
    return moment.isoformat()[:10] if at_midnight else moment.isoformat()
