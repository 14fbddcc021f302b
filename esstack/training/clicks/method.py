"""`train clicks`: the last ranker, from a click log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esstack.core.errors import DataError, UsageError
from esstack.core.settings import Changes
from esstack.data.clicks import Clicks
from esstack.evaluation.cross_validation import splits
from esstack.models.cards import query_key
from esstack.models.trees import TreeModel
from esstack.training.clicks.click_counts import judgments_store, write_judgments
from esstack.training.clicks.learning import CORRECTIONS, learn
from esstack.training.clicks.off_policy import earnings_among_shown, estimate_value
from esstack.training.clicks.review import MOST_QUERIES, bias_of, open_searches, rank_frequent
from esstack.training.log_test import LogTest, log_test
from esstack.training.method import TrainingJob, TrainingMethod

HELD_OUT_SHARE = 5  # One in so many.


class ClickTraining(TrainingMethod):
    kind = "clicks"
    folds = 0
    needs_judgments = False

    def __init__(
        self,
        job: TrainingJob,
        *,
        log: Path | str,
        log_columns: Mapping[str, str] | None = None,
        correction: str = "pal",
        assume_bias: float | None = None,
        most_queries: int = MOST_QUERIES,
    ) -> None:
        super().__init__(job)
        if correction not in CORRECTIONS:
            raise UsageError(f"The correction is one of {', '.join(CORRECTIONS)}; not '{correction}'.")
        self.correction, self.most_queries = correction, most_queries
        self.clicks = open_searches(job, log, log_columns)
        self.store = judgments_store(job.out)
        self.bias = bias_of(self.clicks, assume_bias)
        self.learning, self.held_out = _split(self.clicks, job.seed)
        self.texts = [self.clicks.requests[query].text for query in np.unique(self.learning.query)]
        if job.eval_set:
            known = self.known_queries()
            if all(query_key(request.text) in known for request in job.eval_set.requests.values()):
                self.facts["judged queries"] = "all were trained on, so none can test"
                job.eval_set = None
        self.facts |= {
            "trained on": f"{self.learning.shown.sum():,.0f} impressions and {self.learning.clicks.sum():,.0f} "
            f"clicks, of {len(self.texts):,} queries",
            "looks by position": str(self.bias),
        }

    @property
    def options(self) -> Mapping[str, Any]:
        return {"log": self.clicks.name, "correction": self.correction, "most_queries": self.most_queries}

    @property
    def data_key(self) -> Any:
        return [self.clicks.digest(), str(self.bias)]

    def known_queries(self) -> set[str]:
        return super().known_queries() | set(map(query_key, self.texts))

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        job, candidates = self.job, {}
        before, features = job.builder.learning_point()
        for query, ranking in rank_frequent(before, self.learning, self.most_queries):
            candidates[query] = features.of(before.with_products([ranking], features.depth)[0])
        booster, names, popularity = learn(self.learning, self.bias, candidates, self.correction, job.seed)
        TreeModel(booster, names, features.depth, reads_text=True).save(folder)
        if popularity:
            popularity.save(folder)
        return {"ltr": str(folder)}

    def test_on_log(self, changes: Changes) -> LogTest:
        job, clicks = self.job, self.held_out
        present, trained = (
            {query: ranking.ids for query, ranking in rank_frequent(pipeline, clicks, self.most_queries)}
            for pipeline in (job.present, self.pipeline(changes))
        )
        labels = write_judgments(self.store, self.clicks, self.bias)
        self.facts["debiased judgments"] = f"{labels:,}, in {self.store.path}"
        part = "of its last fifth" if self.clicks.is_timed else "that were held out"
        return log_test(
            "The debiased worth of a search, among the products shown,",
            f"{len(present):,} queries {part}",
            earnings_among_shown(clicks, self.bias, present),
            earnings_among_shown(clicks, self.bias, trained),
            present=str(estimate_value(clicks, self.bias, present)),
            trained=str(estimate_value(clicks, self.bias, trained)),
        )


def _split(clicks: Clicks, seed: int) -> tuple[Clicks, Clicks]:
    """By time. A log without times is split by query."""
    if clicks.is_timed:
        return clicks.split(1 - 1 / HELD_OUT_SHARE)
    try:
        held = splits([request.text for request in clicks.requests], HELD_OUT_SHARE, seed)[0]
    except DataError:
        raise DataError(f"{clicks.name} has no times, and too few queries to hold some out.") from None
    return clicks.only(~held[clicks.query]), clicks.only(held[clicks.query])
