"""What unjudged hits could do to a comparison, and which of them to label."""

import math
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from esstack.core import Run

Grades = Mapping[str, Mapping[str, float]]
"""By query, then by product."""

# Judged hits were picked for judging, so unjudged ones are taken to be somewhat worse.
PLAUSIBLE_SHARE = 0.8
MOSTLY = 0.6
IMPUTATIONS = 30
DONORS = 40
LEAST_DONORS = 20


@dataclass(frozen=True)
class Pair:
    query: str
    product: str
    rank_a: int | None
    rank_b: int | None
    impact: float
    """How much more its rank counts in one run than in the other."""

    @property
    def side(self) -> tuple[bool, bool]:
        return self.rank_a is None, self.rank_b is None


def pairs_to_label(a: Run, b: Run, grades: Grades, depth: int) -> list[Pair]:
    """The unjudged hits that the runs place differently, most decisive first.

    A seeded lottery lets some lesser pairs in early, so that any top part of the list also tells about the rest.
    """

    def weight(rank: int | None) -> float:
        return 1 / math.log2(rank + 1) if rank else 0.0

    def priority(pair: Pair) -> float:
        return pair.impact**2 / (zlib.crc32(f"{pair.query}\t{pair.product}".encode()) + 1)

    pairs = []
    for query, judged in grades.items():
        in_a, in_b = ({id: rank for rank, id in enumerate(run.get(query, ())[:depth], 1)} for run in (a, b))
        for id in in_a | in_b:
            if id not in judged and in_a.get(id) != in_b.get(id):
                ranks = in_a.get(id), in_b.get(id)
                pairs.append(Pair(query, id, *ranks, abs(weight(ranks[0]) - weight(ranks[1]))))
    return sorted(pairs, key=priority, reverse=True)


def judged_only(run: Run, grades: Grades) -> Run:
    return {query: [id for id in run.get(query, ()) if id in judged] for query, judged in grades.items()}


def plausible_gains(a: Run, b: Run, gains: Grades, depth: int) -> Grades:
    """For each unjudged hit, a little under the mean gain of its query's judged hits."""
    tops = {query: {*a.get(query, ())[:depth], *b.get(query, ())[:depth]} for query in gains}
    seen = {query: [gains[query][id] for id in top if id in gains[query]] for query, top in tops.items()}
    usual = fmean([gain for found in seen.values() for gain in found] or [0])
    return {
        query: dict.fromkeys(top - gains[query].keys(), PLAUSIBLE_SHARE * fmean(seen[query] or [usual]))
        for query, top in tops.items()
    }


def covers_only(run: Run, gains: Grades, depth: int) -> bool:
    """Whether nearly all judgments lie in this run's top, as when they were made from it."""
    inside = sum(len(judged.keys() & set(run.get(query, ())[:depth])) for query, judged in gains.items())
    return inside >= 0.98 * sum(map(len, gains.values()))


def imputations(pairs: Sequence[Pair], gains: Grades) -> Iterator[Grades]:
    """Likely gains for the rest of `pairs`, of which a top part has been labelled since; nothing if too few were.

    Each takes the gain of a labelled pair of the same run and like impact. The top part is the longest that is
    mostly labelled, and a pair in it that the labeller passed over counts as not relevant.
    """
    labelled = [position for position, pair in enumerate(pairs, 1) if pair.product in gains[pair.query]]
    reached = max((end for count, end in enumerate(labelled, 1) if count >= MOSTLY * end), default=0)
    done = _by_side(pairs[:reached])
    groups = []
    for side, rest in _by_side(
        [pair for pair in pairs[reached:] if pair.product not in gains[pair.query]]
    ).items():
        if len(donors := done[side]) >= LEAST_DONORS:
            impacts, alike = np.array([pair.impact for pair in donors]), defaultdict(list)
            for pair in rest:
                alike[round(pair.impact, 2)].append(pair)
            matched = []
            for impact, recipients in alike.items():
                distances = np.abs(impacts - impact)
                matched.append((np.flatnonzero(distances <= np.sort(distances)[:DONORS][-1]), recipients))
            groups.append((np.array([gains[p.query].get(p.product, 0.0) for p in donors]), matched))
    random = np.random.default_rng(0)
    for _ in range(IMPUTATIONS if groups else 0):
        drawn: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for donated, matched in groups:
            chances = random.exponential(size=len(donated))  # The labelled pairs are a sample too.
            for near, recipients in matched:
                values = random.choice(donated[near], len(recipients), p=chances[near] / chances[near].sum())
                for pair, value in zip(recipients, values.tolist(), strict=True):
                    drawn[pair.query][pair.product] = value
        yield drawn


def _by_side(pairs: Collection[Pair]) -> defaultdict[tuple[bool, bool], list[Pair]]:
    sides = defaultdict(list)
    for pair in pairs:
        sides[pair.side].append(pair)
    return sides
