"""Puts the standard pipeline together from an index and settings."""

import logging
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, Self

from esstack.core import TEXT_FIELDS, Request, TextKind
from esstack.core.errors import UsageError
from esstack.core.settings import WITHOUT_LLM, Settings
from esstack.core.settings.defaults import TextDefaults, dense_share, similarity_floor, text_defaults
from esstack.data.query_log import popular_queries
from esstack.data.synonym_files import read_synonyms
from esstack.data.tables.table import Dialect
from esstack.index.fields import find_name
from esstack.index.requests import EVERYTHING, NOTHING, Json, none_of
from esstack.index.search_index import SearchIndex
from esstack.index.template import QueryTemplate
from esstack.models.cards import read_card
from esstack.models.llm.budget import LlmBudget
from esstack.models.llm.client import Llm
from esstack.models.model_cache import ModelCache
from esstack.models.towers import TwoTowerModel
from esstack.ranking import personal
from esstack.ranking.contracts import BASELINE, Reranker, Retriever, Rewriter
from esstack.ranking.cross_encoder import CrossEncoderReranker, PairTruncation
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.learned.features import Features
from esstack.ranking.learned.stage import PRE_RANK, LearnedRanker
from esstack.ranking.lift import Lift
from esstack.ranking.llm.stage import LlmReranker
from esstack.ranking.matching import Matcher
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.rescoring import Rescorer, ScoreInterpolation
from esstack.ranking.retrievers import (
    Bm25Retriever,
    Browser,
    DenseRetriever,
    IndexRetriever,
    TemplateRetriever,
)
from esstack.ranking.rules import Rules
from esstack.ranking.stage_cache import StageCache
from esstack.ranking.storefront.page import Storefront
from esstack.ranking.storefront.suggestions import Suggester
from esstack.ranking.understanding.codes import Codes
from esstack.ranking.understanding.constraints import Constraints
from esstack.ranking.understanding.llm_rewriters import LLM_REWRITERS
from esstack.ranking.understanding.names import Names
from esstack.ranking.understanding.negation import Negations
from esstack.ranking.understanding.spelling import Spelling
from esstack.ranking.understanding.synonyms import Synonyms


@dataclass(frozen=True)
class PipelineBuilder:
    """Models load on first use, so a search that stops at BM25 loads none."""

    index: SearchIndex
    settings: Settings
    models: ModelCache
    budget: LlmBudget = field(default_factory=LlmBudget)
    own_stages: Sequence[Any] = ()
    cache: StageCache | None = None

    @cached_property
    def pipeline(self) -> Pipeline:
        for name in set(self.settings.llm_fields).difference(TEXT_FIELDS):
            find_name(name, self.index.fields)
        stages = self._own_retrievers, list(self._rerankers()), list(self._rewriters())
        return reduce(Pipeline.with_stage, self._own_stages(), Pipeline(self.index, *stages, self.cache))

    @cached_property
    def storefront(self) -> Storefront:
        browsing = Pipeline(self.index, [self.browser()], [self.rules] if self.rules else [])
        return Storefront(self.pipeline, browsing)

    @cached_property
    def rules(self) -> Rules | None:
        settings = self.settings
        if not (settings.rules or settings.collapse or settings.cap):
            return None
        rules = Rules(self.index, settings.rules, settings.collapse, settings.cap)
        rules.warn_of_idle_rules()
        return rules

    def changed(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.changed(**changes)) if changes else self

    def without_llm(self, **changes: Any) -> Pipeline:
        return self.changed(**changes | WITHOUT_LLM).pipeline

    def caching(self) -> Self:
        """Its pipelines share a stage cache."""
        return replace(self, cache=StageCache())

    def learning_point(self, pre_rank_depth: int | None = None) -> tuple[Pipeline, Features]:
        """The pipeline up to where a new ranker, or pre-ranker, would stand, and the features that it would get."""
        before = self.changed(
            **WITHOUT_LLM, ltr=None, personal=None, lift=[], rules=[], collapse=None, cap=None
        )
        if not pre_rank_depth:
            return replace(before.pipeline, rerankers=list(before._rerankers())), self._features()
        retrievers = self._retrievers(pre_rank_depth)
        retrieval = replace(
            before.pipeline, retrievers=retrievers, rerankers=list(self._matcher(retrievers[-1]))
        )
        return retrieval, self._features(pre_rank_depth)

    @property
    def kind(self) -> TextKind:
        return self.settings.kind or self.index.kind

    @cached_property
    def defaults(self) -> TextDefaults:
        return text_defaults(self.settings, self.kind, self.index.locales)

    @property
    def dialect(self) -> Dialect:
        return Dialect.of(self.settings, self.index.locales[0])

    @property
    def reranker_label(self) -> str:
        """The same wherever a model's folder is moved."""
        reranker = self.defaults.reranker
        return "a trained cross-encoder" if read_card(reranker) else Path(reranker).name

    def lexical(self) -> IndexRetriever:
        index, settings = self.index, self.settings
        if settings.template:
            template = QueryTemplate.load(settings.template, settings.template_parameters)
            return TemplateRetriever(index, settings, template, self._lexical_name)
        return Bm25Retriever(
            index, settings, index.lexical_weights(self.defaults.field_weights, settings.text_fields)
        )

    def dense(self) -> DenseRetriever | None:
        vectors, settings = self.index.vectors, self.settings
        return DenseRetriever(self.index, settings, vectors, settings, self.models) if vectors else None

    def cross_encoder(self) -> CrossEncoderReranker:
        """The present one or, in a stack that has none, the default one."""
        if (defaults := self.defaults).reranker == "none":
            return self.changed(reranker=None).cross_encoder()
        truncation = PairTruncation(defaults.rerank_tokens, defaults.condense, self.index.text_style)
        interpolation = self._interpolation(pre_ranked=bool(self.settings.pre_ranker))
        return CrossEncoderReranker(
            self.models, truncation, interpolation, defaults.reranker, defaults.rerank_depth
        )

    def personal(self, towers: TwoTowerModel) -> personal.PersonalReranker:
        lexical = self.changed(depth=personal.READ, rerank_depth=None).lexical()
        return personal.PersonalReranker(self.index, lexical, towers, str(self.settings.personal))

    def browser(self) -> Browser:
        return Browser(self.index, self.settings, self._lift.order() if self._lift else EVERYTHING)

    @cached_property
    def suggester(self) -> Suggester:
        settings, rules = self.settings, self.rules
        template = self.lexical() if settings.template else None

        def blocked(request: Request) -> list[Json]:
            # The user's own query may hide products, too.
            found = template.scoring_query(request) if template and request.text else NOTHING
            unfound = [none_of([found])] * (found != NOTHING)
            return [*(rules.clauses("block", request) if rules else ()), *unfound]

        return Suggester(
            self.index,
            blocked,
            popular_queries(settings.query_log, self.dialect) if settings.query_log else {},
        )

    def llm(self, needed_by: str) -> Llm:
        if not self.settings.llm:
            raise UsageError(f"{needed_by} needs a model. Pass --llm, as in: --llm ollama:qwen3:4b")
        return Llm(self.settings.llm, self.settings, self.budget)

    def _rewriters(self) -> Iterator[Rewriter]:
        index, settings, wanted = self.index, self.settings, self.defaults.understand
        meanings = read_synonyms(settings.synonyms, self.dialect) if settings.synonyms else {}
        if "spelling" in wanted:  # An abbreviation among the synonyms is no typing error.
            yield Spelling(index, exempt={word for phrase in meanings for word in phrase})
        if "constraints" in wanted:  # Before negation, which would take "no more than $20" for its own.
            yield Constraints(index)
        if settings.synonyms:
            yield Synonyms(meanings)
        if "codes" in wanted:
            yield Codes(index)
        if "names" in wanted:
            yield Names(index)
        if "negation" in wanted:
            defaults = self.defaults
            lowers = bool(defaults.negation_weight) and defaults.reranker != "none" and defaults.blend < 1
            # A baseline is the user's own query as it stands.
            yield Negations(index, filters=self._lexical_name != BASELINE, lowers=lowers)
        if settings.llm_rewrite:
            llm = self.llm("llm_rewrite")
            yield from (LLM_REWRITERS[name](llm, self.kind) for name in dict.fromkeys(settings.llm_rewrite))

    def _retrievers(self, candidates: int) -> list[Retriever]:
        """A pre-ranker needs more `candidates` than `depth`."""
        settings = self.settings
        if candidates > settings.depth:
            return self.changed(depth=candidates, window=max(candidates, settings.window or 0))._retrievers(
                candidates
            )
        retrievers: list[Retriever] = [lexical := self.lexical()]
        if settings.baseline:
            retrievers.insert(
                0, TemplateRetriever(self.index, settings, QueryTemplate.load(settings.baseline), BASELINE)
            )
        if dense := self.dense():
            rescored = bool(settings.match or candidates or settings.ltr or self.defaults.reranker != "none")
            retrievers += [dense, HybridRetriever(lexical, dense, lists_needed=rescored)]
        return retrievers

    @cached_property
    def _own_retrievers(self) -> list[Retriever]:
        return self._retrievers(self._pre_ranker.features.depth if self._pre_ranker else 0)

    def _matcher(self, retriever: Retriever) -> Iterator[Matcher]:
        """What the user's own query finds needs no second opinion."""
        index, settings = self.index, self.settings
        if settings.match and (index.vectors or not settings.template):
            floor = similarity_floor(settings, index.vectors.model) if index.vectors else None
            weights = index.lexical_weights(self.defaults.field_weights, settings.text_fields)
            fields = None if settings.template else tuple(weights)
            yield Matcher(index, retriever, self._interpolation(pre_ranked=False), floor, fields)

    def _rerankers(self) -> Iterator[Reranker]:
        index, settings = self.index, self.settings
        yield from self._matcher(self._own_retrievers[-1])
        if self._pre_ranker:
            yield self._pre_ranker
        if self.defaults.reranker != "none":
            cross_encoder = self.cross_encoder()
            if cross_encoder.interpolation.model_share < 1:
                yield Rescorer(cross_encoder.interpolation, cross_encoder.depth)
            yield cross_encoder
        if settings.ltr:
            if (after := read_card(settings.ltr).get("after", self.reranker_label)) != self.reranker_label:
                notice = f"{settings.ltr} was trained after '{after}', not '{self.reranker_label}'. Train it again."
                index.tell(notice, logging.WARNING)
            yield LearnedRanker(settings.ltr, self._features())
        if settings.personal:
            yield self.personal(TwoTowerModel.load(settings.personal))
        if self._lift:
            yield self._lift
        if settings.llm and settings.llm_rerank:
            yield LlmReranker(self.llm("The LLM stage"), settings)
        if self.rules:
            yield self.rules

    def _own_stages(self) -> Iterator[Any]:
        for name in self.settings.stages:
            if "" not in sys.path:
                sys.path.append("")  # The working folder, which a console script lacks.
            try:
                stage = pkgutil.resolve_name(name)
            except (ImportError, AttributeError, ValueError) as error:
                raise UsageError(f"Cannot load the stage '{name}', given as module:Class: {error}") from None
            yield stage
        yield from self.own_stages

    @cached_property
    def _pre_ranker(self) -> LearnedRanker | None:
        folder, depth = self.settings.pre_ranker, self.settings.depth
        return LearnedRanker(folder, self._features(depth), keeps=depth) if folder else None

    @cached_property
    def _lift(self) -> Lift | None:
        return (
            Lift(self.index, self.settings.lift, self.defaults.rerank_depth) if self.settings.lift else None
        )

    def _features(self, pre_rank_depth: int = 0) -> Features:
        if pre_rank_depth:
            return Features(
                self.index, self._interpolation(pre_ranked=False), pre_rank_depth, reads_text=False
            )
        interpolation = self._interpolation(pre_ranked=bool(self.settings.pre_ranker))
        return Features(self.index, interpolation, self.defaults.rerank_depth, reads_text=True)

    def _interpolation(self, *, pre_ranked: bool) -> ScoreInterpolation:
        """To the stages after it, a pre-ranker is all of retrieval."""
        vectors, defaults = self.index.vectors, self.defaults
        share = dense_share(self.settings, vectors.model) if vectors else 0.0
        weights = (
            {PRE_RANK: 1.0} if pre_ranked else {self._lexical_name: 1 - share, DenseRetriever.name: share}
        )
        return ScoreInterpolation(
            defaults.blend, weights, defaults.neighbour_weight, defaults.negation_weight
        )

    @property
    def _lexical_name(self) -> str:
        settings = self.settings
        if settings.template is None:
            return Bm25Retriever.name
        rewritten = settings.synonyms or settings.llm_rewrite or set(self.defaults.understand) - {"negation"}
        return "template" if settings.baseline or settings.template_parameters or rewritten else BASELINE
