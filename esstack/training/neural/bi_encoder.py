"""An encoder in training, and the scratch copy of the index that tests it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from esstack.core.records import Product
from esstack.core.settings.defaults import dense_share
from esstack.data.trec import Run
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.index.building.index_config import describe_encoder
from esstack.index.building.ingest import add_up
from esstack.index.building.scratch import own, scratch_name
from esstack.index.building.threads import write_with_threads
from esstack.index.building.writer import ChunkWriter
from esstack.index.builds import Build, count_documents, create_index
from esstack.index.managed_index import ManagedIndex
from esstack.index.mappings import index_definition
from esstack.models.text import model_text
from esstack.models.token_budget import added_tokens
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.retrievers import DenseRetriever
from esstack.training.method import Changes, Workshop
from esstack.training.neural.base import NeuralMethod
from esstack.training.neural.trainer import Row, Schedule, save, trainable

COSINE_SCALE = 20.0


class EncoderMethod(NeuralMethod):
    """Its examples are a `query`, a `positive` text and a `negative` one."""

    def __init__(self, workshop: Workshop, **options: Any) -> None:
        self.index = own(workshop.index)
        super().__init__(workshop, **options)
        self.embedding = self.index.recipe.embedding
        self.base = workshop.settings.encoder or self.embedding.model
        self.is_cosine = self.embedding.similarity == "cosine"
        self._copies = ExitStack()
        self._on_copy: Pipeline | None = None
        self._dense_scores: list[tuple[float, float]] = []

    def text_of(self, product: Product) -> str:
        return model_text(product, self.index.text_style)

    def fit_encoder(
        self, rows: Sequence[Row], loss_of: Callable[[Any], Any], usual: Schedule, folder: Path
    ) -> Changes:
        settings, embedding = self.workshop.settings, self.embedding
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
        return self.workshop.run(pipeline, queries)

    def pipeline(self, changes: Changes) -> Pipeline:
        """Outside `rank` it is only timed, and the last fold's copy is as fast as a new one would be."""
        if self._on_copy is None:
            self._on_copy = replace(self.workshop, index=self._copy(changes["encoder"])).pipeline(changes)
        return self._on_copy

    def close(self) -> None:
        self._on_copy = None
        self._copies.close()

    def _copy(self, model: str) -> ManagedIndex:
        shop, client = self.workshop, self.index.client
        encoder, record = shop.models.encoder(model), self.index.build.record
        prompts = self.embedding.model_dump(include={"query_prompt", "document_prompt"})
        embedding = describe_encoder(encoder, self.embedding.tokens, shop.settings.changed(**prompts))
        recipe = record.recipe.model_copy(update={"embedding": embedding})
        name = self._copies.enter_context(scratch_name(client, shop.settings.home))
        build = Build(name, record.model_copy(update={"recipe": recipe}))
        create_index(client, name, index_definition(build.record))
        # The vectors' cache lets a copy resume, and goes with the scratch folder.
        writer = ChunkWriter(client, build, encoder, shop.settings.changed(home=shop.scratch))
        with closing(write_with_threads(self.index.products(), writer)) as tallies:
            add_up(tallies, "Embedding a scratch copy", self.index.count())
        count_documents(client, name)
        return ManagedIndex.of(client, build)

    def _note_dense_alone(self, trained: Pipeline, queries: Sequence[str]) -> None:
        """The later stages hide most of what an encoder gains or loses."""
        shop = self.workshop
        assert shop.eval_set
        scorer, requests = (
            shop.eval_set.scorer.only(queries),
            {id: shop.eval_set.requests[id] for id in queries},
        )
        scores = [
            scorer.values(
                MAIN_METRIC, {id: r.ids for id, r in shop.rankings(each, requests, DenseRetriever.name)}
            )
            for each in (shop.pipeline({}), trained)
        ]
        self._dense_scores += zip(*scores, strict=True)
        before, after = (round(fmean(each), 4) for each in zip(*self._dense_scores, strict=True))
        self.facts["dense stage alone"] = {
            "present": before,
            "trained": after,
            "queries": len(self._dense_scores),
        }
