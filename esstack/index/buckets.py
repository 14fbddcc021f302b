"""The buckets of a numeric facet. The server counts many narrow ranges, and neighbours are joined here.

A product with values in two ranges is counted in both, so their sum would be too high. Ranges are joined only
where the count of a wider one is known, or shows that no product is counted twice.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from decimal import ROUND_FLOOR, Decimal
from itertools import accumulate, pairwise

from esstack.index.requests import Json

Range = tuple[float, float]
"""From, inclusive, and to, exclusive."""

EVERYTHING = -math.inf, math.inf
DECADES = range(-1, 8)
STEPS = (
    (1,),
    (1, 2, 5),
    (1, 1.5, 2, 3, 5, 7),
    (1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
)
GRIDS = [
    [-math.inf, 0, *(float(f"{step}e{n}") for n in DECADES for step in steps), 10.0**DECADES.stop, math.inf]
    for steps in STEPS
]
"""From the roundest edges to the finest. Each holds the edges of those before it."""
FINEST = GRIDS[-1]
ROUNDNESS = {edge: rank for rank, grid in reversed(list(enumerate(GRIDS))) for edge in grid}
TAILS = {(GRIDS[1][max(n - 9, 0)], GRIDS[1][: n + 1][-1]) for n in range(1, len(GRIDS[1]) + 8)}
"""Each spans three decades, enough to hold all that is below, or above, an edge."""
NARROW_RANGES = [list(pairwise(FINEST))]
ALL_RANGES = [sorted({*pairwise(GRIDS[0]), *TAILS}), *(list(pairwise(grid)) for grid in GRIDS[1:])]
"""A list for each aggregation, in the server's order. It counts ranges faster where they do not overlap."""
# The choice minimises the buckets' squared shares plus these, which gives about five, with round edges.
BUCKET_COST, UNROUND_COST = 0.026, 0.007


def choose_buckets(counts: Mapping[Range, int], least: float, most: float) -> list[Json]:
    """`counts` has `EVERYTHING` and the ranges of the finest grid, and may have wider ones."""
    bins = [bounds for bounds in pairwise(FINEST) if counts.get(bounds)]
    between = [_roundest(below[1], above[0]) for below, above in pairwise(bins)]
    edges = [_one_digit(least, 0), *between, _one_digit(most, 1)]
    known, total = _joined_counts(bins, counts), counts[EVERYTHING]
    best: list[tuple[float, list[int]]] = [(0, [0])]
    for end in range(1, len(edges)):
        cost, start = min(
            (best[start][0] + (count / total) ** 2, start) for start, count in known[end].items()
        )
        cost += BUCKET_COST + UNROUND_COST * ROUNDNESS.get(edges[end], 0)
        best.append((cost, [*best[start][1], end]))
    cuts = best[-1][1]
    if 0 < edges[0] < edges[cuts[1]] / 4:
        edges[0] = 0
    return [
        {"from": _plain(edges[start]), "to": _plain(edges[end]), "count": known[end][start]}
        for start, end in pairwise(cuts)
    ]


def _joined_counts(bins: Sequence[Range], counts: Mapping[Range, int]) -> list[dict[int, int]]:
    """The products in `bins[start:end]`, by end and then by start, wherever that number is certain."""
    sums = [0, *accumulate(counts[bounds] for bounds in bins)]
    known: list[dict[int, int]] = [{} for _ in sums]
    for (low, high), count in counts.items():
        first, last = (bisect_left(bins, (edge, edge)) for edge in (low, high))
        if count == sums[last] - sums[first]:
            for end in range(first + 1, last + 1):
                known[end] |= {start: sums[end] - sums[start] for start in range(first, end)}
        else:
            known[last][first] = count
    return known


def _roundest(low: float, high: float) -> float:
    return min(FINEST[bisect_left(FINEST, low) : bisect_right(FINEST, high)], key=ROUNDNESS.__getitem__)


def _one_digit(number: float, steps_up: int) -> float:
    """549 lies between 500 and 600."""
    exact = Decimal(str(number or 0))
    unit = Decimal(1).scaleb(exact.adjusted())
    return float(exact.quantize(unit, ROUND_FLOOR) + steps_up * unit)


def _plain(edge: float) -> float:
    return int(edge) if edge == int(edge) else edge
