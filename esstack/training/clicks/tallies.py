"""A log summed up for each query and product, and what follows from that: popularity and judgments."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from esstack.cards import query_key
from esstack.data.clicks import Clicks
from esstack.data.labels import MODEL_COLUMN
from esstack.data.qrels_store import NEEDED, Label, QrelsStore
from esstack.models.popularity import Popularity
from esstack.records import JudgedQuery
from esstack.training.clicks.bias import Bias

LOOKS_TO_JUDGE = 5
TOP_GRADE = 3
JUDGMENTS_FILE = "click-judgments.csv"
LABELLER = "debiased clicks"


class Tally(NamedTuple):
    shown: float
    looks: float
    """Impressions, each counted by how much its position is looked at."""
    worth: float
    weighted: float
    """The worth, with each click divided by its position's looks."""

    @property
    def appeal(self) -> float:
        """The inverse propensity estimate of its worth in first place."""
        return self.weighted / self.shown


Tallies = dict[int, dict[str, Tally]]
"""By query, then by product."""


def tally(clicks: Clicks, bias: Bias) -> Tallies:
    pairs, pair = np.unique(clicks.query * len(clicks.ids) + clicks.product, return_inverse=True)
    looks = bias.looks(clicks.position)
    parts = clicks.shown, clicks.shown * looks, clicks.worth, clicks.worth / looks
    tallies: Tallies = {}
    for key, *sums in zip(pairs.tolist(), *(np.bincount(pair, part).tolist() for part in parts), strict=True):
        query, product = divmod(key, len(clicks.ids))
        tallies.setdefault(query, {})[clicks.ids[product]] = Tally(*sums)
    return tallies


def searches(clicks: Clicks) -> dict[int, float]:
    """By query, the most frequent first. Each search fills its busiest position once."""
    width = int(clicks.position.max(initial=0)) + 1
    slots, slot = np.unique(clicks.query * width + clicks.position, return_inverse=True)
    counts = np.zeros(len(clicks.requests))
    np.maximum.at(counts, slots // width, np.bincount(slot, clicks.shown))
    return {int(query): float(counts[query]) for query in np.argsort(-counts, kind="stable") if counts[query]}


def popularity(clicks: Clicks, bias: Bias) -> Popularity:
    """Each product against the others that were shown for the same queries."""
    overall: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    by_query: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
    for query, products in tally(clicks, bias).items():
        usual = sum(each.worth for each in products.values()) / sum(each.looks for each in products.values())
        if usual:
            own = by_query[query_key(clicks.requests[query].text)]
            for id, each in products.items():
                for sums in (overall[id], own.setdefault(id, [0.0, 0.0])):
                    sums[0] += each.worth
                    sums[1] += usual * each.looks
    return Popularity(dict(overall), dict(by_query))


def write_judgments(store: QrelsStore, clicks: Clicks, bias: Bias) -> int:
    """Grades the products that were looked at often enough, against the query's best. Returns how many."""
    labels, counts = [], searches(clicks)
    for query, products in tally(clicks, bias).items():
        rates = {id: each.worth / each.looks for id, each in products.items() if each.looks >= LOOKS_TO_JUDGE}
        request, best = clicks.requests[query], max(rates.values(), default=0)
        asked = JudgedQuery.of_text(
            request.text, request.locale, request.filters, traffic=round(counts[query])
        )
        labels += [
            Label(asked, id, str(round(TOP_GRADE * rate / best)), LABELLER)
            for id, rate in rates.items()
            if best
        ]
    store.add(labels, in_place_of=LABELLER)
    return len(labels)


def judgments_store(folder: Path) -> QrelsStore:
    """Private like the log, since it holds shoppers' own words."""
    store = QrelsStore(folder / JUDGMENTS_FILE, (*NEEDED, MODEL_COLUMN), private=True)
    store.labels()  # A file of something else is refused before the work.
    return store
