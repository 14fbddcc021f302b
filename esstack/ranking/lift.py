"""The stage `lift`: popularity, rating, recency or stock settles near ties, with no training."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

import numpy as np

from esstack.core import Product, Ranking, Request, Step
from esstack.core.errors import UsageError
from esstack.core.field_names import PRODUCT_ROLES, column_name, match_roles
from esstack.index.fields import Field, find_name
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json
from esstack.index.search_index import SearchIndex
from esstack.ranking.contracts import Reranker
from esstack.ranking.rescoring import standardised

STRENGTH, GREATEST_STRENGTH = 0.5, 1.5
"""What the catalogue's best product gains on its worst, in standard deviations of the head's scores."""
NEUTRAL = 0.5
PERCENTS = range(101)
BROWSING_STEP = 10  # Percent. Each step costs a range query.
WRITTEN = re.compile(r"(?P<low>-?)(?P<name>[^^]+)(?:\^(?P<weight>\d{1,3}(?:\.\d{1,3})?))?")


@dataclass(frozen=True)
class Signal:
    """One field of the setting. Its levels are its values as numbers, of which the higher is the better."""

    name: str
    field: Field
    weight: float
    prefers_low: bool
    is_yes_or_no: bool

    @classmethod
    def parse(cls, text: str, fields: Mapping[str, Field]) -> Self:
        written = WRITTEN.fullmatch(text.strip())
        if not written or not (weight := float(written["weight"] or 1)):
            raise UsageError(
                f"Cannot lift by '{text}'. Write a field as in popularity, -price to prefer low values, "
                "or rating^2 for a weight above 0."
            )
        name = find_name(written["name"], fields)
        usable = [other for other, f in fields.items() if f.kind != "keyword" and f.has_doc_values]
        if name not in usable:
            reason = "holds text" if fields[name].kind == "keyword" else "is mapped without doc values"
            raise UsageError(
                f"Cannot lift by '{name}', which {reason}. This index has numbers, dates or booleans in: "
                f"{', '.join(sorted(usable)) or 'no field'}."
            )
        roles = match_roles(list(map(column_name, usable)), {"stock": PRODUCT_ROLES["stock"]}, {})
        is_yes_or_no = fields[name].kind == "boolean" or column_name(name) == roles.get("stock")
        return cls(name, fields[name], weight, bool(written["low"]), is_yes_or_no)

    def level(self, value: Any) -> float:
        if isinstance(value, str) and self.field.kind == "date":
            moment = datetime.fromisoformat(value)
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        number = float(value > 0 if self.is_yes_or_no else value)
        return -number if self.prefers_low else number

    def best_level(self, product: Product) -> float | None:
        """Of its variants, if it has several."""
        value = product.value(self.name)
        values = value if isinstance(value, list) else [value]
        return max((self.level(one) for one in values if one is not None), default=None)

    def at_least(self, level: float) -> Json:
        """A clause for the products that reach a level, other than the lowest."""
        path = self.field.path
        if self.field.kind == "boolean":
            return {"term": {path: not self.prefers_low}}
        if self.is_yes_or_no:
            return {"range": {path: {"lte" if self.prefers_low else "gt": 0}}}
        bound, value = ("lte", -level) if self.prefers_low else ("gte", level)
        if self.field.kind == "date":
            return {"range": {path: {bound: round(value), "format": "epoch_millis"}}}
        return {"range": {path: {bound: value}}}


class Lift(Reranker):
    name = "lift"

    def __init__(self, index: SearchIndex, fields: Sequence[str], depth: int) -> None:
        self.index, self.depth = index, depth
        self.signals = [Signal.parse(text, index.fields) for text in fields]

    @cached_property
    def key(self) -> Hashable:
        return self.name, self.index.key, self.depth, tuple(self.signals)

    def warm_up(self) -> None:
        self.bonus(Product(""))

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [ranking.with_head(self._lifted(ranking)) for ranking in rankings]

    def bonus(self, product: Product) -> float:
        """Zero for the catalogue's median product, and for one without the fields."""
        weights = sum(signal.weight for signal in self.signals)
        strength = min(STRENGTH * weights / len(self.signals), GREATEST_STRENGTH)
        return strength * sum(
            signal.weight / weights * (percentile(signal.best_level(product), levels) - NEUTRAL)
            for signal, levels in self._quantiles.items()
        )

    def browsing_clause(self) -> Json:
        """For a page with no query: it matches every product, and its score rises in steps with the bonus."""
        steps: list[tuple[Json, float]] = []
        for signal, levels in self._quantiles.items():
            has_it = {"exists": {"field": signal.field.path}}
            steps.append(({"bool": {"must_not": has_it}}, signal.weight * NEUTRAL))
            reached = 0.0
            for level in dict.fromkeys(levels[::BROWSING_STEP]):
                share = percentile(level, levels)
                steps.append((signal.at_least(level) if reached else has_it, signal.weight * (share - reached)))
                reached = share
        scores = [{"constant_score": {"filter": clause, "boost": boost}} for clause, boost in steps]
        return {"bool": {"should": scores, "filter": {"match_all": {}}}}

    def browsing_sort(self) -> list[Any]:
        """To go with `browsing_clause`. Within one of its steps the values decide, the weightiest field's first."""
        graded = sorted((s for s in self.signals if not s.is_yes_or_no), key=lambda signal: -signal.weight)
        return ["_score", *({s.field.path: "asc" if s.prefers_low else "desc"} for s in graded)]

    def _lifted(self, ranking: Ranking) -> Step:
        scores = head_scores(ranking.steps[-1], self.depth)
        lifted = {id: score + self.bonus(ranking.products[id]) for id, score in scores.items()}
        # A tie keeps the incoming order.
        return Step(self.name, tuple(sorted(lifted, key=lambda id: -lifted[id])), lifted)

    @cached_property
    def _quantiles(self) -> dict[Signal, list[float]]:
        """The level at each percent of the whole catalogue, from the worst to the best."""
        aggregations = {
            str(number): {"percentiles": {"field": s.field.path, "percents": list(PERCENTS), "keyed": False}}
            for number, s in enumerate(self.signals)
        }
        search = "to read the fields that lift", {"index": self.index.target}, {"size": 0, "aggs": aggregations}
        (reply,) = multi_search_replies(self.index.client, [search])
        found = [reply["aggregations"][number]["values"] for number in aggregations]
        return {
            signal: sorted(signal.level(at["value"]) for at in values if at["value"] is not None)
            for signal, values in zip(self.signals, found, strict=True)
        }


def percentile(level: float | None, quantiles: Sequence[float]) -> float:
    """From 0 to 1. Equal values share the middle of their places."""
    if level is None or not quantiles:
        return NEUTRAL
    return (bisect_left(quantiles, level) + bisect_right(quantiles, level)) / (2 * len(quantiles))


def head_scores(step: Step, depth: int) -> dict[str, float]:
    """Standardised, and as far down as the step scored. If it did not, its order stands in for scores."""
    ids = list(takewhile(step.scores.__contains__, step.ids[:depth]))
    if not ids:
        return head_scores(Step.in_order(step.name, step.ids), depth) if step.ids[:depth] else {}
    # The order is the truth: an exact match is on top whatever its score.
    scores = np.array(sorted((step.scores[id] for id in ids), reverse=True))
    return dict(zip(ids, standardised(scores).tolist(), strict=True))
