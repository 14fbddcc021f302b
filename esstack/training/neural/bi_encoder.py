"""An encoder in training, and the scratch copy of the index that tests it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from esstack.core import Product, Run
from esstack.core.settings import Changes
from esstack.core.settings.defaults import dense_share
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.index.building.index_config import describe_encoder
from esstack.index.building.scratch import require_managed, scratch_copy
from esstack.index.managed_index import ManagedIndex
from esstack.models.text import model_text
from esstack.models.token_budget import added_tokens
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.retrievers import DenseRetriever
from esstack.training.method import TrainingJob
from esstack.training.neural.base import NeuralMethod
from esstack.training.neural.trainer import Row, Schedule, save, trainable

COSINE_SCALE = 20.0


class EncoderMethod(NeuralMethod):
    """Its examples are a `query`, a `positive` text and a `negative` one."""

    def __init__(self, job: TrainingJob, **options: Any) -> None:
        self.index = require_managed(job.index)
        super().__init__(job, **options)
        self.embedding = self.index.recipe.embedding
        self.base = job.settings.encoder or self.embedding.model
        self.is_cosine = self.embedding.similarity == "cosine"
        self._copies = ExitStack()
        self._on_copy: Pipeline | None = None
        self._dense_scores: list[tuple[float, float]] = []

    def text_of(self, product: Product) -> str:
        return model_text(product, self.index.text_style)

    def fit_encoder(
        self, rows: Sequence[Row], loss_of: Callable[[Any], Any], usual: Schedule, folder: Path
    ) -> Changes:
        settings, embedding = self.job.settings, self.embedding
        model = trainable(self.base, "encoder", settings)
        longest = model.max_seq_length
        model.max_seq_length = min(embedding.tokens + added_tokens(model, embedding.document_prompt), longest)
        # The folder's name no longer tells what the base model's did: its prefixes, and its share in fusion.
        model.prompts = {"query": embedding.query_prompt, "document": embedding.document_prompt}
        model.default_prompt_name = None
        self.learn(model, loss_of(model), rows, usual, folder)
        model.max_seq_length = longest
        save(model, folder)
        share = dense_share(settings, embedding.model)
        kept = {} if share == dense_share(settings, str(folder)) else {"dense_weight": share}
        return {"encoder": str(folder), **kept}

    def rank(self, changes: Changes, queries: Sequence[str]) -> Run:
        if not queries:
            return {}
        self.close()
        pipeline = self.pipeline(changes)
        self._note_dense_alone(pipeline, queries)
        return self.job.run(pipeline, queries)

    def pipeline(self, changes: Changes) -> Pipeline:
        """Outside `rank` it is only timed, and the last fold's copy is as fast as a new one would be."""
        if self._on_copy is None:
            self._on_copy = replace(self.job.builder, index=self._copy(changes["encoder"])).without_llm(
                **changes
            )
        return self._on_copy

    def close(self) -> None:
        self._on_copy = None
        self._copies.close()

    def _copy(self, model: str) -> ManagedIndex:
        job, encoder = self.job, self.job.builder.models.encoder(model)
        prompts = self.embedding.model_dump(include={"query_prompt", "document_prompt"})
        embedding = describe_encoder(encoder, self.embedding.tokens, job.settings.changed(**prompts))
        config = self.index.recipe.model_copy(update={"embedding": embedding})
        # The vectors' cache lets a copy resume, and goes with the scratch folder.
        return self._copies.enter_context(
            scratch_copy(self.index, config, encoder, job.settings, job.scratch)
        )

    def _note_dense_alone(self, trained: Pipeline, queries: Sequence[str]) -> None:
        """The later stages hide most of what an encoder gains or loses."""
        job = self.job
        assert job.eval_set
        runs = [job.run(pipeline, queries, DenseRetriever.name) for pipeline in (job.present, trained)]
        scores = [job.eval_set.scorer.only(queries).values(MAIN_METRIC, run) for run in runs]
        self._dense_scores += zip(*scores, strict=True)
        before, after = (round(fmean(each), 4) for each in zip(*self._dense_scores, strict=True))
        self.facts["dense stage alone"] = {
            "present": before,
            "trained": after,
            "queries": len(self._dense_scores),
        }
