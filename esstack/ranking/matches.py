"""Everything that a search finds: the ranked window, and below it whatever else matches the query's words.

Totals, facets, sorting and deep pages all come from this one set, and a filter only narrows it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import ExactMatch
from esstack.core.errors import UsageError
from esstack.index.fields import Field, find_field
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, filtered
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.learned.stage import PRE_RANK
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.retrievers import IndexRetriever
from esstack.ranking.rules import Rules

FACET_VALUES = 20


@dataclass(frozen=True)
class PageRequest:
    offset: int
    size: int
    sort: str | None = None
    facets: Sequence[str] = ()


@dataclass(frozen=True)
class Matches:
    ids: list[str]
    total: int
    facets: dict[str, Any]


@dataclass(frozen=True)
class Ranked:
    ranking: Ranking
    unfiltered: Sequence[str] = ()
    """Under filters, the window that the query has without them."""


def ranked_matches(pipeline: Pipeline, request: Request, stage: str | None) -> Ranked:
    """The pipeline's order, without what only filled a filtered page, and without what is blocked."""
    (ranking,) = pipeline.run([request], stage)
    request = ranking.request
    rules = next((reranker for reranker in pipeline.rerankers if isinstance(reranker, Rules)), None)
    if rules and not ranking.step(rules.name):  # Stopping at an early stage must not get past a block.
        blocks = [rule for rule in rules.rules if rule.action == "block"]
        (ranking,) = Rules(pipeline.index, blocks, None, None, "blocks").rerank([request], [ranking])
    hybrid = pipeline.retrievers[-1]
    if not isinstance(hybrid, HybridRetriever):
        return Ranked(ranking)
    unmatched, unfiltered = hybrid._too_far(request, ranking.steps), list[str]()
    if request.filters and ranking.step(hybrid.name):
        # kNN fills its window under any filter. But a facet that promised 36 products must lead to 36.
        (wide,) = pipeline.run([replace(request, filters=())], _window(pipeline, ranking).name)
        far = hybrid._too_far(request, wide.steps)
        unfiltered = [id for id in wide.ids if id not in far]
        query = filtered(
            _matching(pipeline, request, ranking, unfiltered), [pipeline.index.by_id(ranking.ids)]
        )
        (matching,) = pipeline.index.search(
            [(request, {"query": query} | pipeline.index.one_of_each(ranking.ids), 0)]
        )
        unmatched = set(ranking.ids).difference(matching, request.find_all(ExactMatch))
    pins = [
        rule for rule in (rules.rules if rules else ()) if rule.action == "pin" and rule.applies_to(request)
    ]
    unmatched -= {id for rule in pins for id in rule.ids}
    return Ranked(ranking.with_last(ids=tuple(id for id in ranking.ids if id not in unmatched)), unfiltered)


def page_of(pipeline: Pipeline, ranking: Ranking, window: PageRequest, unfiltered: Sequence[str]) -> Matches:
    index, request = pipeline.index, ranking.request
    ranked, below = index.by_id(ranking.ids), _below(pipeline, request, ranking, unfiltered)
    everything = {
        "bool": {"should": [ranked, below], "minimum_should_match": 1, "filter": index.restrictions(request)}
    }
    last = {"_doc" if index.id_field == "_id" else index.id_field: "asc"}  # No tie is left to chance.
    ids: list[str]
    body: Json
    if window.sort:
        field = _exact(window.sort.removeprefix("-"), pipeline)
        order = {field.path: {"order": "desc" if window.sort.startswith("-") else "asc", "missing": "_last"}}
        ids, body = (
            [],
            {"query": everything, "sort": [order, last], "from": window.offset, "size": window.size},
        )
    else:
        ids = list(ranking.ids[window.offset : window.offset + window.size])
        body = {
            "query": below,
            "from": max(0, window.offset - len(ranking.ids)),
            "size": window.size - len(ids),
        }
        body |= {"sort": ["_score", last]} if body["size"] else {}
    bodies = [body | index.ids_only() | {"track_total_hits": True}]
    facets = {name: _exact(name, pipeline) for name in window.facets}
    if facets:
        aggregations = {str(number): _aggregation(field) for number, field in enumerate(facets.values())}
        bodies.append({"query": everything, "size": 0, "track_total_hits": False, "aggs": aggregations})
    searches = [(f"the matches of '{request.text[:200]}'", index.header(request), body) for body in bodies]
    replies = multi_search_replies(index.client, searches)
    hits = replies[0]["hits"]
    return Matches(
        ids + [index.id_of(hit) for hit in hits.get("hits", [])],
        hits["total"]["value"] + (0 if window.sort else len(ranking.ids)),
        {name: _facet(replies[1]["aggregations"][str(number)]) for number, name in enumerate(facets)},
    )


def _window(pipeline: Pipeline, ranking: Ranking) -> Step:
    """The last step that chose products, rather than only ordered them."""
    names = {PRE_RANK, *(retriever.name for retriever in pipeline.retrievers)}
    return next(step for step in reversed(ranking.steps) if step.name in names)


def _matching(pipeline: Pipeline, request: Request, ranking: Ranking, unfiltered: Sequence[str]) -> Json:
    """Products that have the query's words, or are in its window without filters."""
    index, ran = pipeline.index, {step.name for step in ranking.steps}
    if HybridRetriever.name in ran:  # Native fusion leaves no step for its members.
        ran |= {retriever.name for retriever in pipeline.retrievers}
    lexical = [r for r in pipeline.retrievers if isinstance(r, IndexRetriever) and r.name in ran - {"dense"}]
    body = lexical[-1].bodies([request], 1)[0] if lexical else {}
    words = {"bool": {"must": body.get("query", {"match_none": {}}), "filter": body.get("post_filter", [])}}
    near = {"bool": {"filter": [index.by_id(unfiltered), *index.restrictions(request)]}}
    return {"bool": {"should": [words, near]}} if unfiltered else words


def _below(pipeline: Pipeline, request: Request, ranking: Ranking, unfiltered: Sequence[str]) -> Json:
    """The matches that were never in the window. What a rule took out of it stays out."""
    index, ran = pipeline.index, {step.name for step in ranking.steps}
    excluded = [index.by_id([*_window(pipeline, ranking).ids, *ranking.ids])]
    for rules in (stage for stage in pipeline.rerankers if isinstance(stage, Rules)):
        excluded += rules.clauses("block", request)
        if rules.collapse and rules.name in ran:
            fetched = filter(None, map(ranking.products.get, ranking.ids))  # A rival's picks are not.
            groups = [product.value(rules.collapse) for product in fetched]
            plain = [group for group in groups if group not in (None, "") and not isinstance(group, list)]
            excluded.append({"terms": {index.fields[rules.collapse].path: plain}})
    return {"bool": {"must": _matching(pipeline, request, ranking, unfiltered), "must_not": excluded}}


def _exact(name: str, pipeline: Pipeline) -> Field:
    field = find_field(name, pipeline.index.fields)
    if field.analysed:
        raise UsageError(f"'{name}' is analysed text, which can be neither sorted nor counted.")
    return field


def _aggregation(field: Field) -> Json:
    if field.kind in ("number", "date"):
        return {"stats": {"field": field.path}}
    return {"terms": {"field": field.path, "size": FACET_VALUES}}


def _facet(found: Json) -> Any:
    if "buckets" in found:
        return [
            {"value": b.get("key_as_string", b["key"]), "count": b["doc_count"]} for b in found["buckets"]
        ]
    return {name: found.get(f"{name}_as_string", found[name]) for name in ("min", "max", "count")}
