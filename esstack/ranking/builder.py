"""Puts the standard pipeline together from an index and settings."""

from collections.abc import Callable
from dataclasses import replace

from esstack.core.records import TEXT_FIELDS
from esstack.core.settings import WITHOUT_LLM, Settings
from esstack.index.fields import find_name
from esstack.index.search_index import SearchIndex
from esstack.models.model_cache import ModelCache
from esstack.ranking.contracts import Reranker
from esstack.ranking.cross_encoder import cross_encoder_stage
from esstack.ranking.kit import Kit
from esstack.ranking.learned.features import Features
from esstack.ranking.learned.stage import LearnedRanker, ltr_stage, pre_rank_stage
from esstack.ranking.llm.stage import llm_stage
from esstack.ranking.personal import personal_stage
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.rules import rules_stage
from esstack.ranking.understanding.registry import rewriters_for

RERANKERS: list[Callable[[Kit], Reranker | None]] = [
    pre_rank_stage,
    cross_encoder_stage,
    ltr_stage,
    personal_stage,
    llm_stage,
    rules_stage,
]
"""In the order that they run. Each gives None unless the settings ask for it."""


def assemble(index: SearchIndex, settings: Settings, models: ModelCache) -> Pipeline:
    """Models load on first use, so a search that stops at BM25 loads none."""
    for name in set(settings.llm_fields).difference(TEXT_FIELDS):
        find_name(name, index.fields)
    kit = Kit(index, settings, models)
    rerankers = [stage for build in RERANKERS if (stage := build(kit))]
    candidates = max(
        (s.features.depth for s in rerankers if isinstance(s, LearnedRanker) and s.keeps), default=0
    )
    return Pipeline(index, kit.retrievers(candidates), rerankers, rewriters_for(index, settings, kit.choices))


def learning_point(
    index: SearchIndex, settings: Settings, models: ModelCache, pre_rank_depth: int | None = None
) -> tuple[Pipeline, Features]:
    """The pipeline up to where a new ranker, or pre-ranker, would stand, and the features that it would get."""
    settings = settings.changed(**WITHOUT_LLM, ltr=None, personal=None, rules=[], collapse=None, cap=None)
    kit, pipeline = Kit(index, settings, models), assemble(index, settings, models)
    if not pre_rank_depth:
        return pipeline, Features(index, kit.blend, kit.choices.rerank_depth, reads_text=True)
    retrieval = replace(pipeline, retrievers=kit.retrievers(pre_rank_depth), rerankers=[])
    return retrieval, Features(index, kit.retrieval_blend, pre_rank_depth, reads_text=False)
