"""The stage `lift`: popularity, rating, recency or stock settles near ties, with no training."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, Self

import numpy as np

from esstack.core import Product, Ranking, Request, Step
from esstack.core.errors import UsageError
from esstack.core.field_names import PRODUCT_ROLES, column_name
from esstack.index.fields import Field, find_name
from esstack.index.mappings import values_of
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, none_of
from esstack.index.search_index import SearchIndex
from esstack.ranking.contracts import Reranker
from esstack.ranking.rescoring import standardised

STRENGTH, GREATEST_STRENGTH = 1.0, 2.0
"""What the catalogue's best product gains on its worst, in standard deviations of the incoming scores."""
MEDIAN = 0.5
DAY_MS = 86_400_000
PERCENTS = (0, 10, 25, 50, 75, 90, 99, 100)
WRITTEN = re.compile(r"(?P<low>-?)(?P<name>[^^]+)(?:\^(?P<weight>\d{1,3}(?:\.\d{1,3})?))?")


@dataclass(frozen=True)
class Signal:
    """One field of the setting."""

    name: str
    field: Field
    weight: float
    prefers_low: bool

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
        return cls(name, fields[name], weight, bool(written["low"]))

    @property
    def is_yes_or_no(self) -> bool:
        is_stock = self.field.kind == "number" and column_name(self.name) in PRODUCT_ROLES["stock"]
        return is_stock or self.field.kind == "boolean"

    def level(self, value: Any) -> float:
        """A number, of which the higher is the better."""
        if isinstance(value, str) and self.field.kind == "date":
            moment = datetime.fromisoformat(value)
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        return -float(value) if self.prefers_low else float(value)


@dataclass(frozen=True)
class YesOrNo:
    signal: Signal

    def merit(self, values: Sequence[Any]) -> float:
        return float(any(value > 0 for value in values) != self.signal.prefers_low)

    def functions(self) -> list[Json]:
        field = self.signal.field
        yes = {"term": {field.path: True}} if field.kind == "boolean" else {"range": {field.path: {"gt": 0}}}
        no = {"bool": {"filter": _has(field), "must_not": yes}}
        return [{"filter": no if self.signal.prefers_low else yes, "weight": 1}]


@dataclass(frozen=True)
class Percentile:
    """A value's place in the catalogue, so that neither its unit nor a few best-sellers decide."""

    signal: Signal
    knots: Sequence[tuple[float, float]]
    """Rising levels, each with the share of products below it. Straight lines join them."""
    best: str
    """The best value, in the field's own format."""

    @classmethod
    def of(cls, signal: Signal, percentiles: Sequence[Json]) -> Self:
        rising = [at for at in percentiles[:: -1 if signal.prefers_low else 1] if at["value"] is not None]
        knots = [
            (signal.level(value), fmean(abs(signal.prefers_low - at["key"] / 100) for at in equal))
            for value, equal in groupby(rising, key=lambda at: at["value"])
        ]
        return cls(signal, knots or [(0, MEDIAN)], rising[-1].get("value_as_string", "") if rising else "")

    def merit(self, values: Sequence[Any]) -> float:
        levels, shares = zip(*self.knots, strict=True)
        return float(np.interp(max(map(self.signal.level, values)), levels, shares))

    def functions(self) -> list[Json]:
        """Each line is a linear decay, so the cluster need not allow scripts."""
        field, sign = self.signal.field, -1 if self.signal.prefers_low else 1
        (worst, least), (best, _) = self.knots[0], self.knots[-1]
        # A decay falls on both sides of its origin, and better values may yet be added.
        # The margin is in days, since the server's date math takes no more than 68 years of seconds.
        margin = round((best - worst) / DAY_MS) + 1 if field.kind == "date" else 0

        def decay(low: float, high: float) -> Json:
            if field.kind != "date":
                return {
                    "origin": sign * (2 * best - worst),
                    "offset": 2 * best - worst - high,
                    "scale": (high - low) / 2,
                }
            offset, scale = round(best - high) + DAY_MS * margin, round((high - low) / 2) + 1
            return {
                "origin": f"{self.best}||{sign * margin:+d}d",
                "offset": f"{offset}ms",
                "scale": f"{scale}ms",
            }

        lines: list[Json] = [
            {"linear": {field.path: decay(low, high)}, "weight": above - below}
            for (low, below), (high, above) in pairwise(self.knots)
        ]
        return [{"filter": _has(field)} | function for function in ({"weight": least}, *lines)]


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
        return [ranking.then(self._lifted(ranking)) for ranking in rankings]

    def bonus(self, product: Product) -> float:
        """Zero for the catalogue's median product, and for one without the fields."""
        weights = [signal.weight for signal in self.signals]
        merits = [
            scale.merit(values) if (values := values_of(name, product.value(name))) else MEDIAN
            for scale in self._scales
            for name in [scale.signal.name]
        ]
        return min(STRENGTH * fmean(weights), GREATEST_STRENGTH) * (fmean(merits, weights) - MEDIAN)

    def order(self) -> Json:
        """For a page with no query: it matches every product, and its score rises with the bonus."""
        functions = [
            function | {"weight": function["weight"] * scale.signal.weight}
            for scale in self._scales
            for function in (
                *scale.functions(),
                {"filter": none_of([_has(scale.signal.field)]), "weight": MEDIAN},
            )
        ]
        # Where no function applies, the score would be 1.
        return {"function_score": {"functions": [{"weight": 0.001}, *functions], "score_mode": "sum"}}

    def _lifted(self, ranking: Ranking) -> Step:
        """The matches that were scored last trade places. Ties keep their order."""
        scores = next((step.scores for step in reversed(ranking.steps) if step.scores), {})
        scores = dict(zip(scores, standardised(np.array([*scores.values()] or [0])).tolist(), strict=False))
        lifted = {
            product.id: scores[product.id] + self.bonus(product)
            for product in ranking.head(self.depth)
            if product.id in scores and ranking.is_match(product.id)
        }
        best_first = iter(sorted(lifted, key=lambda id: -lifted[id]))
        return Step(self.name, tuple(next(best_first) if id in lifted else id for id in ranking.ids), lifted)

    @cached_property
    def _scales(self) -> list[YesOrNo | Percentile]:
        def measured(signal: Signal) -> Percentile:
            percentiles = {"field": signal.field.path, "percents": PERCENTS, "keyed": False}
            body = {"size": 0, "aggs": {"at": {"percentiles": percentiles}}}
            search = f"to read the values of '{signal.name}'", {"index": self.index.target}, body
            (reply,) = multi_search_replies(self.index.client, [search])
            return Percentile.of(signal, reply["aggregations"]["at"]["values"])

        return [YesOrNo(signal) if signal.is_yes_or_no else measured(signal) for signal in self.signals]


def _has(field: Field) -> Json:
    return {"exists": {"field": field.path}}
