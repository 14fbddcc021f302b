"""Puts the standard pipeline together from an index and settings."""

from esstack.defaults import choose
from esstack.elastic.index import SearchIndex
from esstack.models.shelf import ModelShelf
from esstack.ranking.contracts import Reranker
from esstack.ranking.cross_encoding import CrossEncoderReranker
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
        rerankers.append(
            CrossEncoderReranker(
                lambda: models.cross_encoder(choices.reranker),
                depth=choices.rerank_depth,
                tokens=choices.rerank_tokens,
                blend=choices.blend,
                retrieval_weights=weights,
                text_style=index.recipe.text_style,
            )
        )
    if settings.llm:
        from esstack.ranking.llm_rerank import LlmReranker

        rerankers.append(LlmReranker(settings))
    return Pipeline(
        index, [*members, HybridRetriever(index, settings, members, list(weights.values()))], rerankers
    )
