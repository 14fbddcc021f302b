"""What every method of training works with, and what it must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from esstack.core import Request, Run
from esstack.core.settings import Changes, Settings
from esstack.evaluation.eval_set import EvalSet
from esstack.evaluation.running import rankings_of
from esstack.evaluation.verdict import Verdict
from esstack.index.search_index import SearchIndex
from esstack.models.cards import trained_queries
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.pipeline import Pipeline
from esstack.training.log_test import LogTest


@dataclass
class TrainingJob:
    builder: PipelineBuilder
    eval_set: EvalSet | None
    out: Path
    seed: int

    @property
    def index(self) -> SearchIndex:
        return self.builder.index

    @property
    def settings(self) -> Settings:
        return self.builder.settings

    @property
    def requests(self) -> Mapping[str, Request]:
        """The judged queries, by id."""
        return self.eval_set.requests if self.eval_set else {}

    @property
    def scratch(self) -> Path:
        """Survives an interruption, and is cleared when the same command ends well or another begins."""
        return self.out / "unfinished"

    @cached_property
    def present(self) -> Pipeline:
        return self.builder.without_llm()

    def run(self, pipeline: Pipeline, queries: Sequence[str], until: str | None = None) -> Run:
        requests = {id: self.requests[id] for id in queries}
        return {id: ranking.ids for id, ranking in rankings_of(pipeline, requests, until)}


class TrainingMethod(ABC):
    kind: str
    folds = 5
    """1 holds out a third of the queries once. 0 is for a method that reads no judged query: all then test it."""
    needs_judgments = True

    def __init__(self, job: TrainingJob) -> None:
        self.job = job
        self.facts: dict[str, Any] = {}
        """For the card: the data that was used, and the method's own findings."""

    @property
    @abstractmethod
    def options(self) -> Mapping[str, Any]:
        """All that decides the model, beside the index, settings and judgments. Other options start afresh."""

    @abstractmethod
    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        """Learn from these judged queries, by id, and write the model. Returns the settings that switch it on.

        After an interruption it is called again with the same folder, and may go on from what it left there.
        """

    def pipeline(self, changes: Changes) -> Pipeline:
        return self.job.builder.without_llm(**changes)

    def rank(self, changes: Changes, queries: Sequence[str]) -> Run:
        return self.job.run(self.pipeline(changes), queries)

    def wins(self, result: Verdict | None, present_ms: float, trained_ms: float) -> bool:
        """`result` is None without judged queries."""
        return result is not None and result.verdict == "better"

    def test_on_log(self, changes: Changes) -> LogTest | None:
        """A test of its own. A win in it or on judgments switches the model on, unless the other is lost."""
        return None

    @property
    def data_key(self) -> Any:
        """Tells its own data, such as a log, from other data of the same name."""
        return None

    def known_queries(self) -> set[str]:
        """The keys of those that it knows beside the judged ones: from its own data, or models that it builds on."""
        return trained_queries(self.job.present.model_names)

    def close(self) -> None:  # noqa: B027
        """Called however the training ends."""
