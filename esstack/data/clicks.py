"""A click log as columns, whichever file it came from."""

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from esstack.core import Request

Numbers = NDArray[np.float64]
Codes = NDArray[np.int64]

REWARDS = {"click": 1.0, "add_to_cart": 2.0, "purchase": 4.0}
"""They add up: a click that ends in a purchase is worth 7."""
UNKNOWN = -1


@dataclass(frozen=True)
class Clicks:
    """A row is one product at one position for one query: shown once, or many times if the log is aggregated."""

    name: str
    requests: Sequence[Request]
    ids: Sequence[str]
    query: Codes
    """A place in `requests`. It is UNKNOWN for a product that was viewed without a search."""
    product: Codes
    """A place in `ids`."""
    position: Codes
    """From 1, or UNKNOWN."""
    visitor: Codes
    stratum: Codes
    """In a swap experiment, rows of one stratum differ in position by chance alone. Else UNKNOWN."""
    shown: Numbers
    clicks: Numbers
    reward: Numbers
    time: Numbers
    """In seconds. NaN in every row if the log has no times."""

    def __len__(self) -> int:
        return len(self.query)

    @property
    def is_timed(self) -> bool:
        return len(self) > 0 and bool(self.time.min() < self.time.max())

    def digest(self) -> str:
        content = hashlib.sha256(repr((self.requests, self.ids)).encode())
        for name in COLUMNS:
            content.update(getattr(self, name).tobytes())
        return content.hexdigest()

    def only(self, rows: NDArray[Any]) -> Self:
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in COLUMNS}
        return replace(self, **columns)

    def split(self, share: float) -> tuple[Self, Self]:
        """About that share of the impressions, and those after them. No moment is in both."""
        if not self.is_timed:
            return self, self.only(np.zeros(len(self), bool))
        order = np.argsort(self.time, kind="stable")
        before = np.cumsum(self.shown[order])
        moment = self.time[order[np.searchsorted(before, share * before[-1])]]
        early = self.time <= moment if moment < self.time.max() else self.time < moment
        return self.only(early), self.only(~early)


COLUMNS = [field.name for field in fields(Clicks)][3:]
CODED = COLUMNS[:5]


class ClickLogBuilder:
    """Keeps 72 bytes a row, and each text once."""

    def __init__(self) -> None:
        self._requests: dict[Request, int] = {}
        self._ids: dict[str, int] = {}
        self._visitors: dict[str, int] = {}
        self._cells = array("d")

    def query(self, text: str, locale: str = "", filters: Sequence[str] = ()) -> int:
        request = Request(" ".join(text.lower().split()), locale, filters=tuple(sorted(filters)))
        return self._requests.setdefault(request, len(self._requests)) if request.text else UNKNOWN

    def add(self, query: int, id: str, position: int, visitor: str, stratum: int, *numbers: float) -> None:
        """`numbers` are the remaining columns of `Clicks`."""
        product = self._ids.setdefault(id, len(self._ids))
        who = self._visitors.setdefault(visitor, len(self._visitors)) if visitor else UNKNOWN
        self._cells.extend((query, product, position, who, stratum, *numbers))

    def finish(self, name: str) -> Clicks:
        rows = np.frombuffer(self._cells).reshape(-1, len(COLUMNS))
        columns: dict[str, Any] = {
            column: values.astype(np.int64 if column in CODED else np.float64)
            for column, values in zip(COLUMNS, rows.T, strict=True)
        }
        return Clicks(name, list(self._requests), list(self._ids), **columns)
