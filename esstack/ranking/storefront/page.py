"""A page of results as a shop shows it: with its total, facets, sorting, variants and highlights.

By relevance, the ranked matches come first, then the matches that retrieval's window had no room for, then the near
misses. Totals, facets and sorting count the matches alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from esstack.core import Hits, Ranking, Request, Step
from esstack.core.annotations import OnlyFilters
from esstack.core.errors import UsageError
from esstack.core.settings.sections import MAX_DEPTH
from esstack.index.building.searched_attributes import is_descriptive
from esstack.index.conditions import conditions
from esstack.index.facets import FacetSearch
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, all_of, any_of, none_of
from esstack.index.variants import matched_variants, sort_order
from esstack.ranking.learned.stage import PRE_RANK
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.storefront.highlights import Highlighter

FACET_SIZE, MAX_FACET_SIZE, MAX_FACETS = 20, 500, 20


@dataclass(frozen=True)
class PageRequest:
    offset: int = 0
    size: int = 10
    sort: str | None = None
    facets: Sequence[str] = ()
    facet_size: int = FACET_SIZE

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_DEPTH:
            raise UsageError(f"top must be from 1 to {MAX_DEPTH:,}, not {self.size}.")
        if not 0 <= self.offset <= MAX_DEPTH - self.size:
            raise UsageError(f"offset must be 0 or more, and pages end at hit {MAX_DEPTH:,}.")
        if len(self.facets) > MAX_FACETS or not 1 <= self.facet_size <= MAX_FACET_SIZE:
            raise UsageError(f"A page has up to {MAX_FACETS} facets, of 1 to {MAX_FACET_SIZE} values each.")

    def part_of(self, ids: Sequence[str], start: int) -> Sequence[str]:
        """Of hits that stand from the place `start` on, those that are on this page."""
        return ids[max(0, self.offset - start) : max(0, self.offset + self.size - start)]


@dataclass(frozen=True)
class Storefront:
    pipeline: Pipeline
    browsing: Pipeline
    """For a request with no text."""

    def rank(self, request: Request, stage: str | None = None) -> Ranking:
        if request.text.strip():
            return self.pipeline.run([request], stage)[0]
        return self.browsing.run([replace(request, text="", annotations=(OnlyFilters(),))])[0]

    def rank_for_shoppers(self, request: Request, stage: str | None = None) -> Ranking:
        """Without what only filled a filtered page. Stopping at an early stage does not get past a block."""
        ranking = self.rank(request, stage)
        unwanted = set(ranking.matches.far - ranking.matches.ids if ranking.matches else ())
        if stage and (excluded := _exclusions(self.pipeline, ranking)):
            (found,) = conditions(
                self.pipeline.index, [(request, ranking.ids, {"blocked": any_of(excluded)})]
            )
            unwanted |= found["blocked"].ids
        return ranking.with_last(ids=tuple(id for id in ranking.ids if id not in unwanted))

    def page(self, ranking: Ranking, wanted: PageRequest) -> Hits:
        index, request = self.pipeline.index, ranking.request
        matching = match_clause(self._pipeline_of(ranking), ranking)
        # An LLM, a rule or a user's own stage may have put a near miss above a match, and that order holds.
        last_match = max((at for at, id in enumerate(ranking.ids, 1) if ranking.is_match(id)), default=0)
        head, near_misses = ((), ()) if wanted.sort else (ranking.ids[:last_match], ranking.ids[last_match:])
        ids = list(wanted.part_of(head, 0))
        bodies = [self._after(head, ranking, matching, wanted, wanted.size - len(ids))]
        facets = FacetSearch(index, request, matching, wanted.facets, wanted.facet_size)
        bodies += [facets.body] * bool(wanted.facets)
        subject, header = f"the matches of '{request.text[:200]}'", index.header(request)
        replies = multi_search_replies(index.client, [(subject, header, body) for body in bodies])
        tail = [index.id_of(hit) for hit in replies[0]["hits"].get("hits", [])]
        tail_size = replies[0]["hits"]["total"]["value"]
        ids += [*tail, *wanted.part_of(near_misses, len(head) + tail_size)]
        hits = self._hits(ranking, ids, tail, wanted.sort)
        hits.total = sum(map(ranking.is_match, head)) + tail_size
        hits.facets = facets.read(replies[-1]) if wanted.facets else {}
        return hits

    def _after(
        self, head: Sequence[str], ranking: Ranking, matching: Json, wanted: PageRequest, size: int
    ) -> Json:
        """A search that counts the other matches, and finds those of them that are on the page."""
        index, request = self.pipeline.index, ranking.request
        passing = [
            matching,
            *index.restrictions(request),
            none_of([index.by_id(head if wanted.sort else ranking.ids)]),
        ]
        body: Json = {"query": all_of(passing), "size": size, "track_total_hits": True} | index.ids_only()
        body = index.one_of_each(head) | body
        if wanted.sort:
            return body | {"sort": sort_order(index, request, wanted.sort), "from": wanted.offset}
        if size:
            body["query"]["bool"]["should"] = _scoring_query(self._pipeline_of(ranking), ranking)
            body |= {"sort": ["_score", index.last_sort_key], "from": max(0, wanted.offset - len(head))}
        return body

    def _hits(self, ranking: Ranking, ids: Sequence[str], tail: Sequence[str], sort: str | None) -> Hits:
        index, request = self.pipeline.index, ranking.request
        (filled,) = self.pipeline.with_products([ranking.then(Step("", tuple(ids)))], len(ids))
        ranking = replace(ranking, products=filled.products)
        variants = matched_variants(index, request, filled.head(len(ids)), sort)
        highlighter, unranked = Highlighter(index, request), set(tail)
        hits = ranking.hits_of(ids)
        hits.options = [
            name for name in index.variant_fields if name in index.searched_attributes or is_descriptive(name)
        ]
        hits[:] = [
            replace(
                hit,
                match=hit.match or hit.id in unranked,
                variant=variants.get(hit.id),
                highlights=highlighter.of(hit.product),
            )
            for hit in hits
        ]
        return hits

    def _pipeline_of(self, ranking: Ranking) -> Pipeline:
        return self.pipeline if ranking.request.text else self.browsing


def match_clause(pipeline: Pipeline, ranking: Ranking) -> Json:
    """For a ranking's matches, whatever its filters. What a stage took out of the window stays out."""
    index, matches = pipeline.index, ranking.matches
    # Before the stage `match`, or without it, whatever retrieval finds is a match.
    ids, clause = (
        (matches.ids, matches.clause) if matches else (ranking.ids, _scoring_query(pipeline, ranking))
    )
    choosers = {PRE_RANK, *(stage.name for stage in pipeline.retrievers)}
    window = next(step for step in reversed(ranking.steps) if step.name in choosers)
    dropped = index.by_id(sorted(set(window.ids).difference(ranking.ids)))
    return all_of(
        [any_of([index.by_id(sorted(ids)), clause]), none_of([dropped, *_exclusions(pipeline, ranking)])]
    )


def _exclusions(pipeline: Pipeline, ranking: Ranking) -> list[Json]:
    return [clause for stage in pipeline.rerankers for clause in stage.exclusions(ranking)]


def _scoring_query(pipeline: Pipeline, ranking: Ranking) -> Json:
    ran = [stage for stage in pipeline.retrievers if ranking.step(stage.name)]
    return ran[-1].scoring_query(ranking.request)
