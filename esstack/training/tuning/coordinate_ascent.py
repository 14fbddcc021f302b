"""Chooses settings on some queries and judges them on the others."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from esstack.core import Run
from esstack.core.errors import UsageError
from esstack.core.settings import Changes
from esstack.evaluation.cross_validation import splits
from esstack.evaluation.eval_set import EvalSet
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.running import run_of
from esstack.evaluation.statistics import Estimate
from esstack.ranking.builder import PipelineBuilder
from esstack.training.tuning.search_space import Coordinate

FOLDS = 5
Mask = NDArray[np.bool_]


class Trials:
    """The judged queries under each set of changes that was tried, without the LLM."""

    def __init__(
        self,
        builder: PipelineBuilder,
        eval_set: EvalSet,
        on_trial: Callable[[int], None],
        prepare: Callable[[PipelineBuilder], PipelineBuilder] = lambda builder: builder,
    ) -> None:
        settings = builder.settings
        if settings.ltr or settings.pre_ranker or settings.personal:
            raise UsageError(
                "A trained ranker fits the settings that it was trained on. Tune first, then train."
            )
        self._builder, self._eval_set = builder.caching(), eval_set
        self._on_trial, self._prepare = on_trial, prepare
        self._tried: dict[str, tuple[Run, NDArray[np.float64]]] = {}
        self.all_queries = np.ones(len(eval_set.queries), bool)

    def __len__(self) -> int:
        return len(self._tried)

    def run(self, changes: Changes) -> Run:
        return self._try(changes)[0]

    def scores(self, changes: Changes) -> NDArray[np.float64]:
        return self._try(changes)[1]

    def best(self, options: Sequence[Changes], seen: Mask) -> Changes:
        return max(options, key=lambda option: self.scores(option)[seen].mean())

    def cross_validated(self, fit: Callable[[Mask], Changes], seed: int) -> Run:
        """Each query as ranked by the settings that were chosen without it."""
        queries, ranked = self._eval_set.queries, dict[str, Sequence[str]]()
        for held_out in splits([query.text for query in queries.values()], FOLDS, seed):
            run = self.run(fit(~held_out))
            ranked |= {query: run[query] for query in compress(queries, held_out)}
        return ranked

    def _try(self, changes: Changes) -> tuple[Run, NDArray[np.float64]]:
        key = json.dumps(changes, sort_keys=True)
        if key not in self._tried:
            run = run_of(
                self._prepare(self._builder.changed(**changes)).without_llm(), self._eval_set.requests
            )
            self._tried[key] = run, self._eval_set.scorer.values(MAIN_METRIC, run)
            self._on_trial(1)
        return self._tried[key]


@dataclass(frozen=True)
class CoordinateAscent:
    trials: Trials
    coordinates: Sequence[Coordinate]

    def fit(self, seen: Mask) -> Changes:
        """Moves along each once, and only for a gain above its own standard error: smaller ones are mostly noise."""
        changes: Changes = {}
        for alternatives in self.coordinates:
            best = self.trials.best([changes, *alternatives(changes)], seen)
            gain = Estimate.of((self.trials.scores(best) - self.trials.scores(changes))[seen])
            if gain.mean > gain.error:
                changes = best
        return changes
