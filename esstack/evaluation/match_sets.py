"""Reads from the index which judged products are in each query's match set, and how large that is."""

from collections.abc import Mapping

from esstack.core import Ranking
from esstack.evaluation.match_quality import MatchScores, score_matches
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, all_of
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.storefront import match_clause


def measure_matches(
    pipeline: Pipeline,
    rankings: Mapping[str, Ranking],
    grades: Mapping[str, Mapping[str, float]],
    best_grade: float,
) -> MatchScores:
    """Over the queries with a product of the best grade. `grades` has the products that could be found."""
    index, scores = pipeline.index, {}
    for batch in index.batches(query for query in rankings if best_grade in grades[query].values()):
        searches = [
            (f"the matches of query {query}", index.header(rankings[query].request), body)
            for query in batch
            for body in _count_and_list(pipeline, rankings[query], list(grades[query]))
        ]
        replies = multi_search_replies(index.client, searches)
        for query, counted, listed in zip(batch, replies[::2], replies[1::2], strict=True):
            found = set(map(index.id_of, listed["hits"].get("hits", [])))
            scores[query] = score_matches(found, counted["hits"]["total"]["value"], grades[query], best_grade)
    return scores


def _count_and_list(pipeline: Pipeline, ranking: Ranking, judged: list[str]) -> tuple[Json, Json]:
    index = pipeline.index
    within = [match_clause(pipeline, ranking), *index.restrictions(ranking.request)]
    return (
        {"query": all_of(within), "size": 0, "track_total_hits": True},
        {"query": all_of([*within, index.by_id(judged)]), **index.one_of_each(judged), **index.ids_only()},
    )
