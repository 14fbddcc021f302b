"""Puts the standard pipeline together from an index and settings."""

from esstack.defaults import Choices, choose, dense_share
from esstack.elastic.index import SearchIndex
from esstack.elastic.template import Template
from esstack.models.shelf import ModelShelf
from esstack.ranking.blending import Blend
from esstack.ranking.contracts import Reranker, Retriever
from esstack.ranking.cross_encoding import CrossEncoderReranker, Reading
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.pipeline import BASELINE, Pipeline
from esstack.ranking.retrieval import Bm25Retriever, DenseRetriever, IndexRetriever, TemplateRetriever
from esstack.ranking.rules import Rules
from esstack.settings import Settings
from esstack.understanding.registry import rewriters_for


def assemble(index: SearchIndex, settings: Settings, models: ModelShelf) -> Pipeline:
    """Models load on first use, so a search that stops at BM25 loads none."""
    choices = choose(settings, settings.kind or index.kind, index.locales)
    retrievers: list[Retriever] = []
    if settings.baseline:
        retrievers.append(TemplateRetriever(index, settings, Template.load(settings.baseline), BASELINE))
    lexical = _lexical(index, settings, choices)
    retrievers.append(lexical)
    weights = {lexical.name: 1.0}
    if index.vectors:
        dense = DenseRetriever(index, settings, index.vectors, models)
        share = dense_share(settings, index.vectors.model)
        weights = {lexical.name: 1 - share, dense.name: share}
        retrievers += [dense, HybridRetriever(index, settings, [lexical, dense], list(weights.values()))]

    rerankers: list[Reranker] = []
    if choices.reranker != "none":
        blend = Blend(choices.blend, weights, choices.neighbour_weight, choices.negation_weight)
        reading = Reading(choices.rerank_tokens, choices.condense, index.text_style)
        rerankers.append(CrossEncoderReranker(models, choices.reranker, choices.rerank_depth, reading, blend))
    if settings.llm and settings.llm_rerank:
        from esstack.ranking.llm_rerank import LlmReranker

        rerankers.append(LlmReranker(settings))
    if settings.rules or settings.collapse or settings.cap:
        rerankers.append(Rules(index, settings.rules, settings.collapse, settings.cap))
    return Pipeline(index, retrievers, rerankers, rewriters_for(index, settings, choices))


def _lexical(index: SearchIndex, settings: Settings, choices: Choices) -> IndexRetriever:
    if settings.template is None:
        return Bm25Retriever(index, settings, choices.field_weights)
    template = Template.load(settings.template, settings.template_parameters)
    rewritten = settings.synonyms or settings.llm_rewrite or set(choices.understand) - {"negation"}
    is_as_today = not (settings.baseline or settings.template_parameters or rewritten)
    return TemplateRetriever(index, settings, template, BASELINE if is_as_today else "template")
