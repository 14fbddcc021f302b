"""A log's clicks as visits."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from esstack.core import Request
from esstack.data.clicks import UNKNOWN, Clicks

PAUSE_SECONDS = 1800


class Visit(NamedTuple):
    ids: list[str]
    """In the order of their first clicks."""
    request: Request | None
    """The search that led to the last of them."""
    history: list[str]
    """What had been clicked when that search was answered: not the other clicks on its own page."""


def visits_of(log: Clicks) -> list[Visit]:
    """Those with several products, by when they ended. Without times, the file's order stands for time."""
    clicks = log.only((log.reward > 0) & (log.visitor != UNKNOWN))
    time = clicks.time if clicks.is_timed else np.zeros(len(clicks))
    order = np.lexsort((time, clicks.visitor))
    starts = (
        np.flatnonzero((np.diff(clicks.visitor[order]) != 0) | (np.diff(time[order]) > PAUSE_SECONDS)) + 1
    )
    ended = []
    for start, end in pairwise([0, *starts, len(order)]):
        first_rows: dict[str, int] = {}
        for row in order[start:end].tolist():
            first_rows.setdefault(log.ids[clicks.product[row]], row)
        if len(first_rows) > 1:
            *_, last = first_rows.values()
            request = None if clicks.query[last] == UNKNOWN else log.requests[clicks.query[last]]
            ids, earlier = list(first_rows), list(first_rows.values())[:-1]
            while request and earlier and clicks.query[earlier[-1]] == clicks.query[last]:
                earlier.pop()
            ended.append((time[last], last, Visit(ids, request, ids[: len(earlier)])))
    return [visit for *_, visit in sorted(ended)]
