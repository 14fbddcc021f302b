"""The values that flow through the pipeline."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from esstack.core.field_names import column_name

MAX_QUERY_CHARACTERS = 10_000
TEXT_FIELDS = ("title", "brand", "color", "category", "bullets", "description")
LIST_FIELDS = ("brand", "color", "category")
LIST_SEPARATOR = " | "
"""Between several values of such a field, each of which a filter can match."""

TextKind = Literal["products", "passages"]
"""A product's title says most about it; a passage must be read."""
TextStyle = Literal["plain", "reference"]
AttributeType = Literal["keyword", "number", "boolean", "date"]


@dataclass(frozen=True, slots=True)
class Product:
    id: str
    title: str = ""
    brand: str = ""
    color: str = ""
    category: str = ""
    bullets: str = ""
    description: str = ""
    locale: str = ""
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """What to show of it in a list."""
        return (self.title or self.text())[:200]

    def value(self, field: str) -> Any:
        """By the name that a filter uses."""
        return (
            getattr(self, field) if field in ("id", *TEXT_FIELDS) else self.attributes.get(column_name(field))
        )

    def text(self, fields: Sequence[str] = TEXT_FIELDS) -> str:
        """The most telling fields come first, since a model may not read to the end."""
        return " ".join(value for name in fields if (value := getattr(self, name)))


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens that a language model read and wrote. A cached reply keeps the counts of the original call."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """At the user's prices, if there are any."""

    def cost_per_1000(self, queries: int) -> float | None:
        return None if self.cost is None else 1000 * self.cost / queries

    def __add__(self, other: Usage) -> Usage:
        cost = other.cost if self.cost is None else self.cost + (other.cost or 0)
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, cost)


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What one rewriter did to a request, or why it could not."""

    name: str
    note: str = ""
    """For the person who searched. Empty if nothing changed."""
    fallback: str | None = None
    usage: Usage = Usage()
    cached_ms: float = 0.0
    """What an answer from a cache took the first time."""


@dataclass(frozen=True, slots=True)
class Negation:
    wanted: str
    """The query without what it rules out."""
    unwanted: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Request:
    """One search. `candidates` limits it to those products and ranks every one of them."""

    text: str
    locale: str = ""
    candidates: tuple[str, ...] | None = None
    filters: tuple[str, ...] = ()
    """Such as `price<500`. All must hold, except that several `=` on one field mean any of those values."""
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Values for the placeholders of a query template."""
    scope: tuple[str, ...] = ()
    """Filters that hold besides, and that `filters` cannot widen."""
    deadline: float | None = None
    """On `time.monotonic`'s clock. A service's rerankers give up then."""
    history: tuple[str, ...] = ()
    """The products that this user looked at last, oldest first."""
    verbatim: bool = False
    """Search for it as it stands: no rewriter runs."""

    # Filled in by rewriters
    typed: str = ""
    """The text before it was rewritten."""
    expansion: str = ""
    """A longer text on the same subject, which retrieval searches for along with `text`."""
    variants: tuple[str, ...] = ()
    """Further queries, each retrieved alone and fused with `text` by RRF."""
    wordings: tuple[str, ...] = ()
    """Texts that mean just what `text` does. A product is scored by the one that suits it best."""
    browses: bool = False
    """The text said nothing but its filters, so every product that passes them matches."""
    negation: Negation | None = None
    first: tuple[str, ...] = ()
    """Products that go on top, below only those that a rule pins."""
    preferred: tuple[tuple[str, str], ...] = ()
    """Products with one of these (field, value) pairs get a lift."""
    rewrites: tuple[Rewrite, ...] = ()

    def rewritten(self, rewrite: Rewrite, **changes: Any) -> Request:
        return replace(self, typed=self.typed or self.text, rewrites=(*self.rewrites, rewrite), **changes)


@dataclass(frozen=True, slots=True)
class JudgedQuery:
    id: str
    text: str
    grades: Mapping[str, float]
    """By product id; higher is better."""
    locale: str = ""
    tags: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    traffic: float | None = None
    """How often it is searched."""
    weight: float | None = None
    """Its weight in a traffic-weighted mean, if that is not `traffic`."""
    by_model: Mapping[str, str] = field(default_factory=dict)
    """For each product whose grade no person gave, the model or jury that did."""

    @property
    def has_own_id(self) -> bool:
        """Otherwise its id is its text, and whatever sets it apart from the same text elsewhere."""
        return not f"{self.id} | ".startswith(f"{self.text} | ")

    @classmethod
    def of_text(cls, text: str, locale: str = "", filters: Sequence[str] = (), **rest: Any) -> JudgedQuery:
        """One that has no id of its own, and no grades yet."""
        text = " ".join(text.split())
        parameters = [f"{name}={value}" for name, value in rest.get("parameters", {}).items()]
        id = " | ".join([text, *filters, *filter(None, [locale]), *parameters])
        return cls(id, text, {}, locale, filters=tuple(filters), **rest)

    @property
    def traffic_weight(self) -> float:
        return self.weight or self.traffic or 0.0

    @property
    def peoples_grades(self) -> dict[str, float]:
        """A negative grade means "not judged", as in TREC."""
        return {id: grade for id, grade in self.grades.items() if grade >= 0 and id not in self.by_model}

    def to_json(self) -> dict[str, Any]:
        """Grades go as pairs, since a product id is no valid field name in Elasticsearch."""
        return asdict(self) | {"grades": list(self.grades.items()), "by_model": list(self.by_model.items())}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> JudgedQuery:
        query = cls(**{name: value for name, value in stored.items() if name in cls.__slots__})
        query = replace(query, grades=dict(query.grades), by_model=dict(query.by_model))
        return replace(query, tags=tuple(query.tags), filters=tuple(query.filters))


@dataclass(frozen=True, slots=True)
class Judgments:
    queries: Sequence[JudgedQuery]
    labels: Mapping[float, str] = field(default_factory=dict)
    """The name of each grade, where grades have names."""
    origin: str = ""
    """Who labelled them, shown with every score."""
    files: tuple[Path, ...] = field(default=(), compare=False)
    """Those that they were read from, which no output may replace."""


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
class Placement:
    rank: int
    score: float | None


@dataclass(frozen=True, slots=True)
class Hit:
    product: Product
    stages: Mapping[str, Placement]
    trace: str = ""
    """Why a model put it there, in the model's words."""

    @property
    def id(self) -> str:
        return self.product.id

    @property
    def title(self) -> str:
        return self.product.title

    def to_json(self) -> dict[str, Any]:
        stages = {name: asdict(placement) for name, placement in self.stages.items()}
        return {"id": self.id, "title": self.title, "stages": stages} | (
            {"trace": self.trace} if self.trace else {}
        )


@dataclass(frozen=True, slots=True)
class Ranking:
    """An ordered list of products, with the answer of every stage that led to it."""

    steps: tuple[Step, ...]
    products: Mapping[str, Product] = field(default_factory=dict)
    """The products fetched so far. The pipeline fetches a stage's head before it calls the stage."""
    request: Request | None = None
    """As the rewriters left it."""
    rewriting_ms: Mapping[str, float] = field(default_factory=dict)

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
        order = dict.fromkeys((*(id for id in last.ids if id in wanted), *ids, *last.ids))
        return replace(self, steps=(*self.steps[:-1], replace(last, ids=tuple(order))))

    def hits(self, top: int | None = None) -> Hits:
        ranks = [(step, {id: rank for rank, id in enumerate(step.ids, 1)}) for step in self.steps]
        hits = Hits(
            Hit(
                self.products.get(id) or Product(id),
                {step.name: Placement(rank[id], step.scores.get(id)) for step, rank in ranks if id in rank},
                "\n".join(step.traces[id] for step in self.steps if id in step.traces),
            )
            for id in self.ids[:top]
        )
        hits.ranking = self
        return hits

    @property
    def latency_ms(self) -> float:
        return sum(step.latency_ms for step in self.steps)

    @property
    def notes(self) -> dict[str, str]:
        """What each rewriter changed, in words for the person who searched."""
        return {r.name: r.note for r in self.request.rewrites if r.note} if self.request else {}

    @property
    def fallbacks(self) -> dict[str, str]:
        """The rewriters and stages that could not do their work, and why."""
        parts: tuple[Rewrite | Step, ...] = (*(self.request.rewrites if self.request else ()), *self.steps)
        return {part.name: part.fallback for part in parts if part.fallback}


class Hits(list[Hit]):
    """The top of `ranking`."""

    ranking: Ranking
