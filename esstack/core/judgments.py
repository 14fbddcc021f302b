"""Topics and their qrels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from esstack.core.requests import Request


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

    def request(self, shared: Request) -> Request:
        """The filters of `shared` hold besides this query's own."""
        locale, parameters = self.locale or shared.locale, {**shared.parameters, **self.parameters}
        return replace(
            shared,
            text=self.text,
            filters=self.filters,
            scope=shared.filters,
            locale=locale,
            parameters=parameters,
        )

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
