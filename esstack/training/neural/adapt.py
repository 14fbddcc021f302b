"""`train adapt`: fits the encoder or the reranker to a catalogue that has no judgments."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from esstack.core import Product, Request
from esstack.core.errors import UsageError
from esstack.core.settings import Changes
from esstack.training.method import TrainingJob
from esstack.training.neural.bi_encoder import COSINE_SCALE, EncoderMethod
from esstack.training.neural.cross_encoder import listed
from esstack.training.neural.reranker import NEGATIVES_PER_LIST, fit_reranker
from esstack.training.neural.sampling import ranked_negatives, some
from esstack.training.neural.trainer import Row, Schedule
from esstack.training.neural.unlabelled import GeneratedQueriesMethod

GPL_DEPTH = 50
GPL_SCHEDULE = Schedule(batch=16, learning_rate=2e-5)


class Adapt(GeneratedQueriesMethod):
    """Stands for whichever of the two methods `model` names."""

    kind = "adapt"

    def __new__(cls, job: TrainingJob, *, model: str = "encoder", **options: Any) -> "Adapt":
        if model not in TARGETS:
            raise UsageError(f"`adapt` trains the {' or the '.join(TARGETS)}, not '{model}'.")
        return super().__new__(TARGETS[model])

    def __init__(self, job: TrainingJob, *, model: str = "encoder", **options: Any) -> None:
        super().__init__(job, **options)
        self.target = model

    @property
    def options(self) -> Mapping[str, Any]:
        return {"model": self.target, **super().options}


class AdaptEncoder(Adapt, EncoderMethod):
    """GPL. The cross-encoder's margin tells how much worse a negative is, so one that is relevant does no harm."""

    def example(
        self, request: Request, source: Product, ranked: Sequence[str], chance: random.Random
    ) -> Row | None:
        others = self.fetch(request, some([id for id in ranked[:GPL_DEPTH] if id != source.id], 1, chance))
        if not others:
            return None
        own, other = self.stage.logits(request.text, [source, *others])
        texts = {"positive": self.text_of(source), "negative": self.text_of(others[0])}
        return {"query": request.text, **texts, "label": own - other}

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        return self.fit_encoder(self.rows, self._margin_mse, GPL_SCHEDULE, folder)

    def _margin_mse(self, model: Any) -> Any:
        from sentence_transformers import util
        from sentence_transformers.sentence_transformer.losses import MarginMSELoss

        def scaled_cosine(one: Any, other: Any) -> Any:
            """A bare cosine cannot span a logit's margin."""
            return COSINE_SCALE * util.pairwise_cos_sim(one, other)

        return MarginMSELoss(model, scaled_cosine if self.is_cosine else util.pairwise_dot_score)


class AdaptReranker(Adapt):
    """InPars: a query's own product should beat others that it retrieves."""

    def example(
        self, request: Request, source: Product, ranked: Sequence[str], chance: random.Random
    ) -> Row | None:
        others = self.fetch(request, ranked_negatives(ranked, {source.id}, NEGATIVES_PER_LIST, chance))
        labels = [1.0] + [0.0] * len(others)
        return listed(self.stage.truncation, request.text, [source, *others], labels) if others else None

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        return fit_reranker(self, self.rows, "listwise", folder)


TARGETS: dict[str, type[Adapt]] = {"encoder": AdaptEncoder, "reranker": AdaptReranker}
