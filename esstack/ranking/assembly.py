"""Puts the standard pipeline together from an index and settings."""

from dataclasses import replace
from pathlib import Path

from esstack.defaults import Choices, choose, dense_share
from esstack.elastic.index import SearchIndex
from esstack.elastic.template import Template
from esstack.errors import UsageError
from esstack.models.popularity import Popularity
from esstack.models.shelf import ModelShelf
from esstack.models.towers import Towers
from esstack.models.trees import Trees
from esstack.ranking.blending import Blend
from esstack.ranking.contracts import Reranker, Retriever
from esstack.ranking.cross_encoding import CrossEncoderReranker, Reading
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.learned.features import Features
from esstack.ranking.learned.stage import LTR, PRE_RANK, LearnedRanker
from esstack.ranking.personal import READ, Personal
from esstack.ranking.pipeline import BASELINE, Pipeline
from esstack.ranking.retrieval import Bm25Retriever, DenseRetriever, IndexRetriever, TemplateRetriever
from esstack.ranking.rules import Rules
from esstack.settings import WITHOUT_LLM, Settings
from esstack.understanding.registry import rewriters_for


def assemble(index: SearchIndex, settings: Settings, models: ModelShelf) -> Pipeline:
    """Models load on first use, so a search that stops at BM25 loads none."""
    choices = choose(settings, settings.kind or index.kind, index.locales)
    pre_ranker = _trees(settings.pre_ranker, PRE_RANK)
    retrievers, blend = _retrieval(
        index, _reaching(settings, pre_ranker.depth if pre_ranker else 0), models, choices
    )
    rerankers: list[Reranker] = []
    if pre_ranker:
        features = Features(index, blend, pre_ranker.depth, reads_text=False)
        rerankers.append(
            LearnedRanker(PRE_RANK, str(settings.pre_ranker), pre_ranker, features, settings.depth)
        )
        blend = replace(blend, retrieval_weights={PRE_RANK: 1})
    if choices.reranker != "none":
        reading = Reading(choices.rerank_tokens, choices.condense, index.text_style)
        rerankers.append(CrossEncoderReranker(models, choices.reranker, choices.rerank_depth, reading, blend))
    if last := _trees(settings.ltr, LTR):
        popularity = Popularity.load(Path(str(settings.ltr)))
        features = Features(index, blend, last.depth, True, [popularity] if popularity else [])
        rerankers.append(LearnedRanker(LTR, str(settings.ltr), last, features))
    if settings.personal:
        rerankers.append(personal_stage(index, settings, Towers.load(settings.personal)))
    if settings.llm and settings.llm_rerank:
        from esstack.ranking.llm_rerank import LlmReranker

        rerankers.append(LlmReranker(settings))
    if settings.rules or settings.collapse or settings.cap:
        rerankers.append(Rules(index, settings.rules, settings.collapse, settings.cap))
    return Pipeline(index, retrievers, rerankers, rewriters_for(index, settings, choices))


def learning_point(
    index: SearchIndex, settings: Settings, models: ModelShelf, pre_rank_depth: int | None = None
) -> tuple[Pipeline, Features]:
    """The pipeline up to where a new ranker, or pre-ranker, would stand, and the features that it would get."""
    settings = settings.changed(**WITHOUT_LLM, ltr=None, personal=None, rules=[], collapse=None, cap=None)
    choices = choose(settings, settings.kind or index.kind, index.locales)
    if pre_rank_depth:
        settings = _reaching(settings.changed(pre_ranker=None), pre_rank_depth)
    _, blend = _retrieval(index, settings, models, choices)
    if settings.pre_ranker:
        blend = replace(blend, retrieval_weights={PRE_RANK: 1})
    pipeline = assemble(index, settings, models)
    if pre_rank_depth:
        return replace(pipeline, rerankers=[]), Features(index, blend, pre_rank_depth, reads_text=False)
    return pipeline, Features(index, blend, choices.rerank_depth, reads_text=True)


def personal_stage(index: SearchIndex, settings: Settings, towers: Towers) -> Personal:
    choices = choose(settings, settings.kind or index.kind, index.locales)
    lexical = _lexical(index, settings.model_copy(update={"depth": READ}), choices)
    return Personal(index, lexical, str(settings.personal), towers)


def _trees(folder: Path | None, stage: str) -> Trees | None:
    trees = Trees.load(folder) if folder else None
    if trees and trees.reads_text != (stage == LTR):
        raise UsageError(f"{folder} belongs in the setting `{'ltr' if trees.reads_text else 'pre_ranker'}`.")
    return trees


def _reaching(settings: Settings, depth: int) -> Settings:
    if depth <= settings.depth:
        return settings
    return settings.changed(depth=depth, window=max(depth, settings.window or 0))


def _retrieval(
    index: SearchIndex, settings: Settings, models: ModelShelf, choices: Choices
) -> tuple[list[Retriever], Blend]:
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
    return retrievers, Blend(choices.blend, weights, choices.neighbour_weight, choices.negation_weight)


def _lexical(index: SearchIndex, settings: Settings, choices: Choices) -> IndexRetriever:
    if settings.template is None:
        return Bm25Retriever(index, settings, choices.field_weights)
    template = Template.load(settings.template, settings.template_parameters)
    rewritten = settings.synonyms or settings.llm_rewrite or set(choices.understand) - {"negation"}
    is_as_today = not (settings.baseline or settings.template_parameters or rewritten)
    return TemplateRetriever(index, settings, template, BASELINE if is_as_today else "template")
