"""`train reranker`: fine-tunes the cross-encoder on graded judgments."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from esstack.core.errors import UsageError
from esstack.core.settings import Changes
from esstack.training.method import TrainingJob
from esstack.training.neural.base import NeuralMethod
from esstack.training.neural.cross_encoder import as_read, listed, trainable_cross_encoder
from esstack.training.neural.sampling import positives_by_query, ranked_negatives, some, top_gain
from esstack.training.neural.trainer import Row, Schedule, save

LOSSES = ("pointwise", "pairwise", "listwise")
JUDGED_PER_LIST, NEGATIVES_PER_LIST = 9, 3
LISTS_PER_QUERY = 2
SCHEDULE = Schedule(batch=4, learning_rate=2e-5)


class RerankerTraining(NeuralMethod):
    kind = "reranker"
    folds = 3

    def __init__(self, job: TrainingJob, *, loss: str = "listwise", **schedule: Any) -> None:
        super().__init__(job, **schedule)
        if loss not in LOSSES:
            raise UsageError(f"There is no loss '{loss}'. There are: {', '.join(LOSSES)}.")
        self.loss = loss

    @property
    def options(self) -> Mapping[str, Any]:
        return {"base": self.stage.model_name, "loss": self.loss, **super().options}

    @cached_property
    def lists(self) -> dict[str, list[Row]]:
        """By query. A label is the share of the top gain."""
        eval_set, lists = self.job.eval_set, dict[str, list[Row]]()
        assert eval_set
        positives, top = positives_by_query(eval_set), top_gain(eval_set.scorer)
        for query, ranking in self.retrieved(eval_set.requests):
            gains, chance = eval_set.scorer.gains[query], random.Random(f"{self.job.seed} {query}")
            judged, lists[query] = _likely_read(gains, ranking.ids[: self.stage.depth], chance), []
            count = math.ceil(len(judged) / JUDGED_PER_LIST)
            for own in (judged[at::count] for at in range(count)):
                mined = ranked_negatives(ranking.ids, {*positives[query], *own}, NEGATIVES_PER_LIST, chance)
                products = self.fetch(ranking.request, [*own, *mined])
                labels = [gains.get(product.id, 0.0) / top for product in products]
                if len(set(labels)) > 1:
                    lists[query].append(listed(self.stage.truncation, ranking.request.text, products, labels))
        return lists

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        rows = [row for query in queries for row in self.lists[query]]
        self.facts["trained on"] = f"{len(rows):,} lists of {len(queries):,} judged queries"
        return fit_reranker(self, rows, self.loss, folder)


def fit_reranker(method: NeuralMethod, rows: Sequence[Row], loss: str, folder: Path) -> Changes:
    from esstack.training.neural.losses import graded_loss

    model = trainable_cross_encoder(method.stage.model_name, method.job.settings)
    rows = as_read(rows, method.stage.truncation, model.tokenizer)
    method.learn(model, graded_loss(loss, model), rows, SCHEDULE, folder)
    save(model, folder)
    return {"reranker": str(folder)}


def _likely_read(gains: Mapping[str, float], head: Sequence[str], chance: random.Random) -> list[str]:
    """Judged products, first those that reach the stage."""
    most = JUDGED_PER_LIST * LISTS_PER_QUERY
    reaching = some([id for id in head if id in gains], most, chance)
    return reaching + some([id for id in gains if id not in head], most - len(reaching), chance)
