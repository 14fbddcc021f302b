"""What stages answer with: steps, the ranking that they make up, and its hits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from esstack.core.field_names import column_name
from esstack.core.frames import Record, Tabular, data_frame
from esstack.core.products import Product, Variant
from esstack.core.requests import Request, Rewrite, Usage

Run = Mapping[str, Sequence[str]]
"""Product ids, best first, by query id."""


@dataclass(frozen=True, slots=True)
class Step:
    """One stage's answer. The order of `ids` is the truth; only what the stage looked at has a score."""

    name: str
    ids: tuple[str, ...]
    scores: Mapping[str, float] = field(default_factory=dict)
    latency_ms: float = 0.0
    fallback: str | None = None
    """Why the stage kept the incoming order, if it did."""
    usage: Usage = Usage()
    cached: bool = False
    """The answer came from a cache, and `latency_ms` is what it took the first time."""
    traces: Mapping[str, str] = field(default_factory=dict)
    """By product id, the reasons that a model gave."""
    logits: Mapping[str, float] = field(default_factory=dict)
    """A model's own scores, where `scores` blends them with others."""

    @classmethod
    def by_score(cls, name: str, scores: Mapping[str, float], limit: int | None = None) -> Step:
        """Best score first; ties break by id."""
        ordered = sorted(scores.items(), key=lambda item: (-item[1], item[0]))[:limit]
        kept = dict(ordered)
        return cls(name, tuple(kept), kept)

    @classmethod
    def in_order(cls, name: str, ids: Sequence[str]) -> Step:
        """For a stage that has an order but no scores of its own."""
        return cls(name, tuple(ids), {id: -math.log(rank) for rank, id in enumerate(ids, 1)})


@dataclass(frozen=True, slots=True)
class MatchSet:
    """The products that answer a query, whatever its filters. The other hits are near misses."""

    ids: frozenset[str]
    """Every match that the ranking has, and those that no clause describes."""
    clause: dict[str, Any]
    """The Elasticsearch query for the others."""
    far: frozenset[str] = frozenset()
    """Hits that were only retrieved to fill a filtered page."""
    relaxed: str = ""
    """For the person who searched: why the matches lack some of the query's words."""


@dataclass(frozen=True, slots=True)
class Placement:
    rank: int
    score: float | None


@dataclass(frozen=True, slots=True)
class Hit:
    product: Product
    stages: Mapping[str, Placement]
    trace: str = ""
    """Why a model put it there, in the model's words."""
    match: bool = True
    """Otherwise it is a near miss."""
    variant: Variant | None = None
    """The one that matched, where the product has variants."""
    highlights: Mapping[str, str] = field(default_factory=dict)
    """By field, escaped HTML with the query's words in `<mark>`."""

    @property
    def id(self) -> str:
        return self.product.id

    @property
    def title(self) -> str:
        return self.product.title

    def to_json(self, fields: Sequence[str] = (), options: Sequence[str] = ()) -> dict[str, Any]:
        """Of the variant it shows the SKU, the `options` and the `fields`. Others may be the shop's secrets."""
        shown = {"sku", *options, *fields}
        variant = {name: value for name, value in (self.variant or {}).items() if name in shown}
        stages = {name: asdict(placement) for name, placement in self.stages.items()}
        values = {name: value for name in fields if (value := self.value(name)) not in (None, "")}
        always = {"id": self.id, "title": self.title, "match": self.match, "stages": stages}
        extras = {
            "fields": values,
            "variant": variant,
            "highlights": self.highlights,
            "trace": self.trace,
        }
        return always | {name: value for name, value in extras.items() if value}

    def value(self, field: str) -> Any:
        """The matched variant's, or else the product's."""
        return (self.variant or {}).get(column_name(field), self.product.value(field))


@dataclass(frozen=True, slots=True)
class Ranking:
    """An ordered list of products, with the answer of every stage that led to it."""

    steps: tuple[Step, ...]
    products: Mapping[str, Product] = field(default_factory=dict)
    """The products fetched so far. The pipeline fetches a stage's head before it calls the stage."""
    request: Request = Request("")
    """As the rewriters left it."""
    rewriting_ms: Mapping[str, float] = field(default_factory=dict)
    matches: MatchSet | None = None
    """From the stage `match` on."""

    @property
    def ids(self) -> tuple[str, ...]:
        return self.steps[-1].ids

    def step(self, name: str) -> Step | None:
        return next((step for step in self.steps if step.name == name), None)

    def head(self, depth: int) -> list[Product]:
        return [self.products[id] for id in self.ids[:depth]]

    def then(self, step: Step) -> Ranking:
        return replace(self, steps=(*self.steps, step))

    def with_head(self, head: Step) -> Ranking:
        """Put `head` on top and keep the rest in order below it. An empty head keeps the whole order."""
        moved = set(head.ids)
        return self.then(replace(head, ids=(*head.ids, *(id for id in self.ids if id not in moved))))

    def with_first(self, ids: Sequence[str]) -> Ranking:
        """The last step with these on top, in its own order as far as it has them."""
        if not ids:
            return self
        wanted, last = set(ids), self.steps[-1]
        order = dict.fromkeys((*(id for id in last.ids if id in wanted), *map(str, ids), *last.ids))
        return self.with_last(ids=tuple(order))

    def is_match(self, id: str) -> bool:
        return self.matches is None or id in self.matches.ids

    def with_matches_first(self) -> Ranking:
        return self.with_last(ids=tuple(sorted(self.ids, key=self.is_match, reverse=True)))

    def with_last(self, **changes: Any) -> Ranking:
        return replace(self, steps=(*self.steps[:-1], replace(self.steps[-1], **changes)))

    def hits(self, top: int | None = None) -> Hits:
        return self.hits_of(self.ids[:top])

    def hits_of(self, ids: Sequence[str]) -> Hits:
        ranks = [(step, {id: rank for rank, id in enumerate(step.ids, 1)}) for step in self.steps]
        hits = Hits(
            Hit(
                self.products.get(id) or Product(id),
                {step.name: Placement(rank[id], step.scores.get(id)) for step, rank in ranks if id in rank},
                "\n".join(step.traces[id] for step in self.steps if id in step.traces),
                self.is_match(id),
            )
            for id in ids
        )
        hits.ranking = self
        return hits

    @property
    def latency_ms(self) -> float:
        return sum(self.rewriting_ms.values()) + sum(step.latency_ms for step in self.steps)

    @property
    def notes(self) -> dict[str, str]:
        """What each rewriter changed, in words for the person who searched."""
        return {r.name: r.note for r in self.request.rewrites if r.note}

    @property
    def relaxed(self) -> str | None:
        """For the person who searched: why the matches lack some of the query's words, if they do."""
        return (self.matches and self.matches.relaxed) or None

    @property
    def fallbacks(self) -> dict[str, str]:
        """The rewriters and stages that could not do their work, and why."""
        parts: tuple[Rewrite | Step, ...] = (*self.request.rewrites, *self.steps)
        return {part.name: part.fallback for part in parts if part.fallback}


class Hits(list[Hit], Tabular):
    """A page of `ranking`."""

    ranking: Ranking
    total: int | None = None
    """All the matches, on this page and off it. A batch does not count them."""
    facets: Mapping[str, Any] = {}
    options: Sequence[str] = ()
    """The fields by which shoppers choose among variants."""

    def to_json(self, fields: Sequence[str] = ()) -> dict[str, Any]:
        ranking = self.ranking
        return {
            "hits": [hit.to_json(fields, self.options) for hit in self],
            "total": self.total,
            "facets": self.facets,
            "query": ranking.request.text,
            "rewrites": ranking.notes,
            "relaxed": ranking.relaxed,
            "fallbacks": ranking.fallbacks,
        }

    def to_records(self) -> list[Record]:
        """With each hit's rank at every stage. `score` falls strictly, as in a TREC run."""
        stages = [step.name for step in self.ranking.steps]
        return [
            {"rank": rank, "id": hit.id, "score": float(len(self) - rank + 1), "title": hit.product.label}
            | {"match": hit.match}
            | {f"{name}_rank": hit.stages[name].rank if name in hit.stages else None for name in stages}
            for rank, hit in enumerate(self, 1)
        ]

    def to_df(self) -> Any:
        return super().to_df() if self else data_frame([]).reindex(columns=["rank", "id", "score", "title"])


class HitsByQuery(dict[str, Hits], Tabular):
    """By query id."""

    @property
    def run(self) -> Run:
        return {id: [hit.id for hit in hits] for id, hits in self.items()}

    def to_records(self) -> list[Record]:
        return [
            {"query_id": id, "query": hits.ranking.request.typed or hits.ranking.request.text, **record}
            for id, hits in self.items()
            for record in hits.to_records()
        ]
