"""The settings that `tune` tries. Each coordinate gives the alternatives to a set of changes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from esstack.core.settings import Changes
from esstack.index.external_index import ExternalIndex
from esstack.index.template import QueryTemplate
from esstack.ranking.builder import PipelineBuilder

Coordinate = Callable[[Changes], list[Changes]]

FIELD_WEIGHTS = {
    "title": (0.25, 0.5, 2, 4),
    "brand": (0.5,),
    "category": (0.5, 1),
    "color": (0.5,),
    "description": (0.3,),
}
BOOST_FACTORS = (0, 0.25, 0.5, 2, 4)


def coordinates(builder: PipelineBuilder, *, bm25: bool) -> Iterator[Coordinate]:
    """In pipeline order, so that each is tried on top of the earlier ones' best."""
    settings, index, defaults = builder.settings, builder.index, builder.defaults
    if bm25:
        yield _choice([{"bm25_k1": k1, "bm25_b": b} for k1 in (0.4, 0.9, 1.6) for b in (0.3, 0.6, 0.9)])
    if settings.template:
        boosts = QueryTemplate.load(settings.template, settings.template_parameters).boosts
        for name, value in boosts.items():
            values = [(value or 1) * factor for factor in BOOST_FACTORS]
            yield partial(_entries, "template_parameters", settings.template_parameters, name, values)
    elif isinstance(index, ExternalIndex):
        for position in range(len(index.searched) if len(index.searched) > 1 else 0):
            yield partial(_field_boosts, index.searched, position)
    else:
        for name, weights in FIELD_WEIGHTS.items():
            yield partial(_entries, "field_weights", defaults.field_weights, name, weights)
    if index.vectors:
        yield _choice([{"fusion": "linear"}, {"fusion": "rrf", "rrf_k": 10}, {"fusion": "rrf", "rrf_k": 30}])
        yield _choice([{"dense_weight": weight} for weight in (0.2, 0.35, 0.5, 0.65, 0.8)])
        yield _choice([{"window": min(2 * settings.depth, 1000)}] if settings.depth < 1000 else [])
    if defaults.reranker != "none":
        depths = {min(round(defaults.rerank_depth * factor), settings.depth) for factor in (2 / 3, 3 / 2)}
        yield _choice([{"rerank_depth": depth} for depth in sorted(depths)])
        yield _choice([{"blend": blend} for blend in (0.15, 0.3, 0.5, 0.7, 0.85, 1.0)])
        yield _choice([{"neighbour_weight": weight} for weight in (0.0, 0.75, 1.5, 2.5)])


def _choice(options: Sequence[Changes]) -> Coordinate:
    return lambda changes: [{**changes, **option} for option in options]


def _entries(setting: str, start: Any, name: str, values: Sequence[float], changes: Changes) -> list[Changes]:
    return [{**changes, setting: {**changes.get(setting, start), name: value}} for value in values]


def _field_boosts(start: Sequence[str], position: int, changes: Changes) -> list[Changes]:
    fields = changes.get("text_fields", start)
    name, _, boost = fields[position].partition("^")
    boosted = (f"{name}^{float(boost or 1) * factor:g}" for factor in BOOST_FACTORS[1:])
    return [
        {**changes, "text_fields": [*fields[:position], field, *fields[position + 1 :]]} for field in boosted
    ]
