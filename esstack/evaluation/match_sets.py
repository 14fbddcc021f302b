"""Reads from the index which judged products are in each query's match set, and how large that is."""

from collections.abc import Mapping

from esstack.core import Ranking
from esstack.evaluation.match_quality import MatchScores, score_matches
from esstack.index.reading import Search, multi_search_replies
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.storefront.page import match_clause


def measure_matches(
    pipeline: Pipeline,
    rankings: Mapping[str, Ranking],
    grades: Mapping[str, Mapping[str, float]],
    best_grade: float,
) -> MatchScores:
    """Over the queries with a product of the best grade. `grades` has the products that could be found."""
    index, scores = pipeline.index, {}
    for batch in index.batches(query for query in rankings if best_grade in grades[query].values()):
        searches = [_search(pipeline, query, rankings[query], list(grades[query])) for query in batch]
        for query, reply in zip(batch, multi_search_replies(index.client, searches), strict=True):
            found = {index.id_of(hit) for hit in reply["hits"].get("hits", []) if hit["_score"]}
            scores[query] = score_matches(found, reply["hits"]["total"]["value"], grades[query], best_grade)
    return scores


def _search(pipeline: Pipeline, query: str, ranking: Ranking, judged: list[str]) -> Search:
    """It counts the matches, and only the judged ones have a score."""
    index = pipeline.index
    within = [match_clause(pipeline, ranking), *index.restrictions(ranking.request)]
    matches = {"bool": {"filter": within, "should": {"constant_score": {"filter": index.by_id(judged)}}}}
    body = {"query": matches, "track_total_hits": True, **index.one_of_each(judged), **index.ids_only()}
    return f"the matches of query {query}", index.header(ranking.request), body
