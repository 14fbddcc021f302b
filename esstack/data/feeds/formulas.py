"""The fields that follow from a feed's columns."""

from datetime import datetime, timedelta
from typing import Any

from esstack.core.products import HIDDEN
from esstack.data.changes import Formula
from esstack.data.variants import VISIBILITY, distinct, is_hidden, listed


def _price_to_pay(regular: Any, sale: Any, starts: str | None, ends: str | None) -> Any:
    now = datetime.now().astimezone()
    has_begun = not starts or _moment(starts) <= now
    # A day with no time counts to its end. Nothing can be added to 9999-12-31, which stands for never.
    has_ended = ends and _moment(ends) < now - timedelta(days="T" not in ends)
    is_lower = isinstance(sale, int | float) and not (isinstance(regular, int | float) and regular <= sale)
    return sale if sale and is_lower and has_begun and not has_ended else regular


def _moment(iso: str) -> datetime:
    moment = datetime.fromisoformat(iso)
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.now().astimezone().tzinfo)


def category_paths(*cells: Any) -> Any:
    """Evenly spaced, and without the numbers by which a taxonomy's categories may be given."""
    paths = (str(path) for cell in cells for path in listed(cell))
    tidied = (" > ".join(filter(None, map(str.strip, path.split(">")))) for path in paths)
    return distinct(path for path in tidied if path and not path.isdigit() and path != "Uncategorized")


PRICE_TO_PAY = Formula("price", ("regular_price", "sale_price", "sale_starts", "sale_ends"), _price_to_pay)
HIDING = Formula(HIDDEN, VISIBILITY[1:], is_hidden)
