"""`train ltr`: the last ranker, or the pre-ranker, from judgments."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from esstack.core.errors import UsageError
from esstack.core.settings import Changes
from esstack.evaluation.running import rankings_of
from esstack.models.trees import TreeModel
from esstack.training.lambdamart import Example, choose_size, fit_trees, thinned
from esstack.training.method import TrainingJob, TrainingMethod

CANDIDATES = 300
SHOWN_FEATURES = 6


class LtrTraining(TrainingMethod):
    kind = "ltr"

    def __init__(self, job: TrainingJob, *, pre_rank: bool = False, candidates: int | None = None) -> None:
        super().__init__(job)
        if candidates and not pre_rank:
            raise UsageError(
                "--candidates is for --pre-rank. The last ranker reads as deep as --rerank-depth."
            )
        if pre_rank and (candidates or CANDIDATES) <= job.settings.depth:
            raise UsageError(
                f"The pre-ranker keeps {job.settings.depth} (`depth`). Give it more --candidates than that."
            )
        if pre_rank and job.settings.ltr:
            raise UsageError("The ltr model was trained without this pre-ranker. Train the pre-ranker first.")
        self.setting = "pre_ranker" if pre_rank else "ltr"
        self._before, self.features = job.builder.learning_point(
            (candidates or CANDIDATES) if pre_rank else None
        )

    @property
    def options(self) -> Mapping[str, Any]:
        return {"setting": self.setting, "candidates": self.features.depth}

    @cached_property
    def examples(self) -> dict[str, Example]:
        """As in scoring, a product without a judgment gains nothing."""
        eval_set, examples = self.job.eval_set, {}
        assert eval_set
        for query, ranking in rankings_of(self._before, eval_set.requests):
            ids, columns = self.features.of(
                self._before.with_products([ranking], self.features.texts_read)[0]
            )
            example = Example(columns, np.array([eval_set.scorer.gains[query].get(id, 0.0) for id in ids]))
            examples[query] = thinned(example)
        return examples

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        examples, seed = [self.examples[query] for query in queries], self.job.seed
        size = choose_size(examples, [self.job.requests[query].text for query in queries], seed)
        booster, names = fit_trees(examples, seed, **size)
        self.facts["trees"] = "{num_iterations} of {num_leaves} leaves".format(**size)
        TreeModel(booster, names, self.features.depth, self.features.reads_text).save(folder)
        gains = booster.feature_importance("gain")
        self.facts["trained on"] = f"{len(queries):,} judged queries"
        self.facts["strongest features"] = ", ".join(
            names[at] for at in np.argsort(-gains)[:SHOWN_FEATURES] if gains[at]
        )
        return {self.setting: str(folder)}
