"""Puts the standard pipeline together from an index and settings."""

from esstack.defaults import choose
from esstack.elastic.index import SearchIndex
from esstack.models.shelf import ModelShelf
from esstack.ranking.blending import Blend
from esstack.ranking.contracts import Reranker
from esstack.ranking.cross_encoding import CrossEncoderReranker, Reading
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.retrieval import Bm25Retriever, DenseRetriever
from esstack.settings import Settings


def assemble(index: SearchIndex, settings: Settings, models: ModelShelf) -> Pipeline:
    """Models load on first use, so a search that stops at BM25 loads none."""
    choices = choose(settings, index.recipe.kind, index.recipe.locales)
    members = [
        Bm25Retriever(index, settings, choices.field_weights),
        DenseRetriever(index, settings, models.encoder),
    ]
    weights = {"bm25": 1 - settings.dense_weight, "dense": settings.dense_weight}
    rerankers: list[Reranker] = []
    if choices.reranker != "none":
        blend = Blend(choices.blend, weights, choices.neighbour_weight)
        reading = Reading(choices.rerank_tokens, choices.condense, index.recipe.text_style)
        rerankers.append(CrossEncoderReranker(models, choices.reranker, choices.rerank_depth, reading, blend))
    if settings.llm:
        from esstack.ranking.llm_rerank import LlmReranker

        rerankers.append(LlmReranker(settings))
    return Pipeline(
        index, [*members, HybridRetriever(index, settings, members, list(weights.values()))], rerankers
    )
