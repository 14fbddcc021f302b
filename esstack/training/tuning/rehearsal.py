"""Runs the judged queries under many settings, asking the server and the models each thing only once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from esstack.core.errors import UsageError
from esstack.core.records import Product, Ranking, Step
from esstack.core.settings import WITHOUT_LLM, Settings
from esstack.data.trec import Run
from esstack.evaluation.evaluate import EvalSet
from esstack.evaluation.running import BATCH, Pace
from esstack.index.search_index import SearchIndex
from esstack.models.model_cache import ModelCache
from esstack.ranking.builder import assemble
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.hybrid import HybridRetriever
from esstack.ranking.pipeline import Pipeline, rerank
from esstack.ranking.retrievers import IndexRetriever

Changes = Mapping[str, Any]
# The settings that each list depends on, beside its length.
DENSE_SETTINGS = {"num_candidates", "oversample"}
LEXICAL_SETTINGS = {"field_weights", "text_fields", "template_parameters", "bm25_k1", "bm25_b"}
FUSION_SETTINGS = DENSE_SETTINGS | LEXICAL_SETTINGS | {"fusion", "rrf_k", "dense_weight", "depth", "window"}


class Rehearsal:
    """The stages are the pipeline's own, so a rehearsed ranking is the one that will be served. The LLM is left out."""

    def __init__(
        self,
        index: SearchIndex,
        settings: Settings,
        models: ModelCache,
        eval_set: EvalSet,
        per_second: float | None,
    ) -> None:
        if settings.ltr or settings.pre_ranker or settings.personal:
            raise UsageError(
                "A trained ranker fits the settings that it was trained on. Tune first, then train."
            )
        self.index, self.settings, self.models, self.eval_set = index, settings, models, eval_set
        self.before_searching: Callable[[Settings], None] = lambda settings: None
        self.pace = Pace(per_second)
        self._batch = 1 if per_second else BATCH
        self._requests, _ = self.pipeline({}).understand(list(eval_set.requests.values()))
        self._lists: dict[str, list[Step]] = {}
        self._fused: tuple[str, list[Ranking]] = "", []
        self._products: list[dict[str, Product]] = [{} for _ in self._requests]
        self._logits: dict[object, dict[tuple[str, str], float]] = {}

    @property
    def inputs(self) -> list[Path]:
        return [*self.eval_set.judgments.files, *self.settings.files]

    def pipeline(self, changes: Changes) -> Pipeline:
        settings = self.settings.changed(**{**changes, **WITHOUT_LLM})
        return assemble(self.index.searching(settings.text_fields), settings, self.models)

    def run(self, changes: Changes) -> Run:
        settings, pipeline = self.settings.changed(**changes), self.pipeline(changes)
        rankings = self._retrieve(pipeline, settings)
        for stage in pipeline.rerankers:
            if isinstance(stage, CrossEncoderReranker):
                rankings = self._rerank(stage, rankings)
        return {query: ranking.ids for query, ranking in zip(self.eval_set.requests, rankings, strict=True)}

    def titles(self, runs: Sequence[Run]) -> dict[str, dict[str, str]]:
        """Of the top ten in these runs."""
        self._fetch([[id for run in runs for id in run[query][:10]] for query in self.eval_set.requests])
        by_query = zip(self.eval_set.requests, self._products, strict=True)
        return {query: {id: p.label for id, p in products.items()} for query, products in by_query}

    def _retrieve(self, pipeline: Pipeline, settings: Settings) -> list[Ranking]:
        key, last = _key(settings, FUSION_SETTINGS), pipeline.retrievers[-1]
        if self._fused[0] != key:
            if isinstance(last, HybridRetriever):
                lists = zip(
                    *(self._list(member, last.window, settings) for member in last.members), strict=True
                )
                steps = [
                    (*own, last.fuse(request, own))
                    for request, own in zip(self._requests, lists, strict=True)
                ]
            else:
                assert isinstance(last, IndexRetriever)
                steps = [(step,) for step in self._list(last, settings.depth, settings)]
            self._fused = (
                key,
                [
                    Ranking(own, products).with_first(request.first)
                    for own, products, request in zip(steps, self._products, self._requests, strict=True)
                ],
            )
        return self._fused[1]

    def _list(self, retriever: IndexRetriever, size: int, settings: Settings) -> list[Step]:
        is_dense = retriever.name == "dense"
        key = f"{size} {_key(settings, DENSE_SETTINGS if is_dense else LEXICAL_SETTINGS)}"
        if key not in self._lists:
            self.before_searching(settings)
            self._lists[key] = []
            for start in range(0, len(self._requests), self._batch):
                self.pace.wait()
                batch = self._requests[start : start + self._batch]
                searches = [(*pair, size) for pair in zip(batch, retriever.bodies(batch, size), strict=True)]
                self._lists[key] += map(retriever.step, self.index.search(searches))
        return [
            step if step.name == retriever.name else replace(step, name=retriever.name)
            for step in self._lists[key]
        ]

    def _rerank(self, stage: CrossEncoderReranker, rankings: Sequence[Ranking]) -> list[Ranking]:
        self._fetch([r.ids[: stage.depth_for(q)] for q, r in zip(self._requests, rankings, strict=True)])
        return rerank(stage.remembering(self._logits), self._requests, rankings)

    def _fetch(self, heads: Sequence[Sequence[str]]) -> None:
        lacking = [
            (request, ids, products)
            for request, head, products in zip(self._requests, heads, self._products, strict=True)
            if (ids := [id for id in head if id not in products])
        ]
        for start in range(0, len(lacking), BATCH):
            self.pace.wait()
            batch = lacking[start : start + BATCH]
            for (_, ids, products), found in zip(
                batch, self.index.fetch([part[:2] for part in batch]), strict=True
            ):
                products.update({id: found.get(id) or Product(id) for id in ids})


def _key(settings: Settings, names: set[str]) -> str:
    return settings.model_dump_json(include=names)
