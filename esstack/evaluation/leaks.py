"""Finds the judged queries that a pipeline's models were trained on, whose scores flatter them."""

from collections.abc import Iterable

from esstack.core import JudgedQuery
from esstack.models.cards import query_key, trained_queries
from esstack.ranking.pipeline import Pipeline


def leaked(pipeline: Pipeline, queries: Iterable[JudgedQuery]) -> list[str]:
    seen = trained_queries(pipeline.model_names)
    return [query.id for query in queries if query_key(query.text) in seen] if seen else []
