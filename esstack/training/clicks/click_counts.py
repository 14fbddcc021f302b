"""A log summed up for each query and product, and what follows from that: popularity and judgments."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from esstack.core import JudgedQuery
from esstack.data.clicks import Clicks
from esstack.data.labels import MODEL_COLUMN
from esstack.data.qrels_store import NEEDED, Label, QrelsStore
from esstack.models.cards import query_key
from esstack.models.popularity import Popularity
from esstack.training.clicks.position_bias import PositionBias

LOOKS_TO_JUDGE = 5
TOP_GRADE = 3
JUDGMENTS_FILE = "click-judgments.csv"
LABELLER = "debiased clicks"


class ClickCounts(NamedTuple):
    shown: float
    propensity: float
    """Impressions, each counted by how much its position is looked at."""
    reward: float
    weighted: float
    """The reward, with each click divided by its position's propensity."""

    @property
    def ips_ctr(self) -> float:
        """The inverse propensity estimate of its reward in first place."""
        return self.weighted / self.shown


def count_clicks(clicks: Clicks, bias: PositionBias) -> dict[int, dict[str, ClickCounts]]:
    """By query, then by product."""
    pairs, pair = np.unique(clicks.query * len(clicks.ids) + clicks.product, return_inverse=True)
    propensity = bias.propensity(clicks.position)
    parts = clicks.shown, clicks.shown * propensity, clicks.reward, clicks.reward / propensity
    counts: dict[int, dict[str, ClickCounts]] = {}
    for key, *sums in zip(pairs.tolist(), *(np.bincount(pair, part).tolist() for part in parts), strict=True):
        query, product = divmod(key, len(clicks.ids))
        counts.setdefault(query, {})[clicks.ids[product]] = ClickCounts(*sums)
    return counts


def searches(clicks: Clicks) -> dict[int, float]:
    """By query, the most frequent first. Each search fills its busiest position once."""
    width = int(clicks.position.max(initial=0)) + 1
    slots, slot = np.unique(clicks.query * width + clicks.position, return_inverse=True)
    counts = np.zeros(len(clicks.requests))
    np.maximum.at(counts, slots // width, np.bincount(slot, clicks.shown))
    return {int(query): float(counts[query]) for query in np.argsort(-counts, kind="stable") if counts[query]}


def popularity(clicks: Clicks, bias: PositionBias) -> Popularity:
    """Each product against the others that were shown for the same queries."""
    overall: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    by_query: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
    for query, products in count_clicks(clicks, bias).items():
        usual = sum(each.reward for each in products.values()) / sum(
            each.propensity for each in products.values()
        )
        if usual:
            own = by_query[query_key(clicks.requests[query].text)]
            for id, each in products.items():
                for sums in (overall[id], own.setdefault(id, [0.0, 0.0])):
                    sums[0] += each.reward
                    sums[1] += usual * each.propensity
    return Popularity(dict(overall), dict(by_query))


def write_judgments(store: QrelsStore, clicks: Clicks, bias: PositionBias) -> int:
    """Grades the products that were looked at often enough, against the query's best. Returns how many."""
    labels, counts = [], searches(clicks)
    for query, products in count_clicks(clicks, bias).items():
        rates = {
            id: each.reward / each.propensity
            for id, each in products.items()
            if each.propensity >= LOOKS_TO_JUDGE
        }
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
