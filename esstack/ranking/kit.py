"""What a stage is built from: the index, the settings and the retrieval that they describe."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from esstack.core.settings import Settings
from esstack.core.settings.defaults import TextDefaults, choose, dense_share
from esstack.index.search_index import SearchIndex
from esstack.index.template import QueryTemplate
from esstack.models.cards import read_card
from esstack.models.model_cache import ModelCache
from esstack.ranking.contracts import BASELINE, PRE_RANK, Retriever
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.interpolation import ScoreInterpolation
from esstack.ranking.retrievers import Bm25Retriever, DenseRetriever, IndexRetriever, TemplateRetriever


@dataclass(frozen=True)
class Kit:
    index: SearchIndex
    settings: Settings
    models: ModelCache

    @cached_property
    def choices(self) -> TextDefaults:
        return choose(self.settings, self.settings.kind or self.index.kind, self.index.locales)

    @property
    def reranker_label(self) -> str:
        """The same wherever a model's folder is moved."""
        return (
            "a trained cross-encoder"
            if read_card(self.choices.reranker)
            else Path(self.choices.reranker).name
        )

    @cached_property
    def retrieval_blend(self) -> ScoreInterpolation:
        lexical, vectors, choices = self._lexical_name, self.index.vectors, self.choices
        share = dense_share(self.settings, vectors.model) if vectors else 0
        weights = {lexical: 1.0 - share} | ({DenseRetriever.name: share} if vectors else {})
        return ScoreInterpolation(choices.blend, weights, choices.neighbour_weight, choices.negation_weight)

    @property
    def blend(self) -> ScoreInterpolation:
        """For the stages from the cross-encoder on, to which a pre-ranker is all of retrieval."""
        blend = self.retrieval_blend
        return replace(blend, retrieval_weights={PRE_RANK: 1}) if self.settings.pre_ranker else blend

    def retrievers(self, at_least: int = 0) -> list[Retriever]:
        """`at_least` asks for more hits than `depth`, for a pre-ranker."""
        index, settings = self.index, self.settings
        if at_least > settings.depth:
            settings = settings.changed(depth=at_least, window=max(at_least, settings.window or 0))
        retrievers: list[Retriever] = []
        if settings.baseline:
            retrievers.append(
                TemplateRetriever(index, settings, QueryTemplate.load(settings.baseline), BASELINE)
            )
        retrievers.append(lexical := self.lexical(settings))
        if index.vectors:
            dense = DenseRetriever(index, settings, index.vectors, self.models)
            weights = list(self.retrieval_blend.retrieval_weights.values())
            rescored = bool(at_least or settings.ltr or self.choices.reranker != "none")
            retrievers += [
                dense,
                HybridRetriever(index, settings, [lexical, dense], weights, lists_needed=rescored),
            ]
        return retrievers

    def lexical(self, settings: Settings) -> IndexRetriever:
        if settings.template is None:
            return Bm25Retriever(self.index, settings, self.choices.field_weights)
        template = QueryTemplate.load(settings.template, settings.template_parameters)
        return TemplateRetriever(self.index, settings, template, self._lexical_name)

    @property
    def _lexical_name(self) -> str:
        settings = self.settings
        if settings.template is None:
            return Bm25Retriever.name
        rewritten = settings.synonyms or settings.llm_rewrite or set(self.choices.understand) - {"negation"}
        return "template" if settings.baseline or settings.template_parameters or rewritten else BASELINE
