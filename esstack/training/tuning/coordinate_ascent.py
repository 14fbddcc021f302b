"""Chooses settings on some queries and judges them on the others."""

import json
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from esstack.data.trec import Run
from esstack.evaluation.cross_validation import fold_numbers
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.statistics import Estimate
from esstack.training.tuning.rehearsal import Changes, Rehearsal
from esstack.training.tuning.search_space import Knob

FOLDS = 5
Mask = NDArray[np.bool_]


class Chooser:
    def __init__(
        self, rehearsal: Rehearsal, seed: int = 42, on_trial: Callable[[int], None] = lambda count: None
    ) -> None:
        self._rehearsal, self._on_trial = rehearsal, on_trial
        self._tried: dict[str, tuple[Run, NDArray[np.float64]]] = {}
        queries = rehearsal.eval_set.queries.values()
        self._folds = fold_numbers([query.text for query in queries], FOLDS, seed)
        self.everything = np.ones(len(queries), bool)

    @property
    def trials(self) -> int:
        return len(self._tried)

    def run(self, changes: Changes) -> Run:
        return self._try(changes)[0]

    def scores(self, changes: Changes) -> NDArray[np.float64]:
        return self._try(changes)[1]

    def best(self, options: Sequence[Changes], seen: Mask) -> Changes:
        return max(options, key=lambda option: self.scores(option)[seen].mean())

    def climb(self, knobs: Sequence[Knob], seen: Mask) -> Changes:
        """Turns each knob once, and only for a gain above its own standard error: smaller ones are mostly noise."""
        changes: Changes = {}
        for knob in knobs:
            best = self.best([changes, *knob(changes)], seen)
            gain = Estimate.of((self.scores(best) - self.scores(changes))[seen])
            if gain.mean > gain.error:
                changes = best
        return changes

    def held_out(self, choose: Callable[[Mask], Changes]) -> Run:
        """Each query as ranked by the settings that were chosen without it."""
        runs = [self.run(choose(self._folds != fold)) for fold in range(FOLDS)]
        return {
            query: runs[fold][query]
            for query, fold in zip(self._rehearsal.eval_set.queries, self._folds, strict=True)
        }

    def _try(self, changes: Changes) -> tuple[Run, NDArray[np.float64]]:
        key = json.dumps(changes, sort_keys=True)
        if key not in self._tried:
            run = self._rehearsal.run(changes)
            self._tried[key] = run, self._rehearsal.eval_set.scorer.values(MAIN_METRIC, run)
            self._on_trial(1)
        return self._tried[key]
