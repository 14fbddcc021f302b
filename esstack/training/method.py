"""What every method of training works with, and what it must offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from esstack.core.progress import progress
from esstack.core.records import Ranking, Request
from esstack.core.settings import WITHOUT_LLM, Settings
from esstack.data.trec import Run
from esstack.evaluation.evaluate import EvalSet
from esstack.evaluation.running import Pace, run_in_batches
from esstack.evaluation.verdict import Verdict
from esstack.index.search_index import SearchIndex
from esstack.models.model_cache import ModelCache
from esstack.ranking.builder import assemble
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.pipeline import Pipeline
from esstack.training.log_test import LogTest

Changes = Mapping[str, Any]


@dataclass
class Workshop:
    index: SearchIndex
    settings: Settings
    models: ModelCache
    eval_set: EvalSet | None
    """The judged queries: their `requests`, and their gains in `scorer.gains`. None if there are none."""
    out: Path
    seed: int
    per_second: float | None
    _logits: dict[object, dict[tuple[str, str], float]] = field(default_factory=dict)

    @property
    def scratch(self) -> Path:
        """Survives an interruption, and is cleared when the same command ends well or another begins."""
        return self.out / "unfinished"

    def pipeline(self, changes: Changes) -> Pipeline:
        """The user's stack with these changes, and without its LLM."""
        return assemble(self.index, self.settings.changed(**{**changes, **WITHOUT_LLM}), self.models)

    def rankings(
        self, pipeline: Pipeline, requests: Mapping[str, Request], until: str | None = None
    ) -> Iterator[tuple[str, Ranking]]:
        # Gathering, testing and the comparison run the same queries, and the cross-encoder is most of each run.
        stages = [
            stage.remembering(self._logits) if isinstance(stage, CrossEncoderReranker) else stage
            for stage in pipeline.rerankers
        ]
        pipeline = replace(pipeline, rerankers=stages)
        with progress("Running the queries", len(requests)) as advance:
            for pair in run_in_batches(pipeline, requests, until, Pace(self.per_second)):
                advance(1)
                yield pair

    def run(self, pipeline: Pipeline, queries: Sequence[str]) -> Run:
        assert self.eval_set
        requests = {id: self.eval_set.requests[id] for id in queries}
        return {id: ranking.ids for id, ranking in self.rankings(pipeline, requests)}

    @cached_property
    def present(self) -> Run:
        """Every judged query on the stack as it is."""
        return self.run(self.pipeline({}), list(self.eval_set.requests)) if self.eval_set else {}


class TrainingMethod(ABC):
    kind: str
    folds = 5
    """1 holds out a third of the queries once. 0 is for a method that reads no judged query: all then test it."""
    needs_judgments = True

    def __init__(self, workshop: Workshop) -> None:
        self.workshop = workshop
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
        return self.workshop.pipeline(changes)

    def rank(self, changes: Changes, queries: Sequence[str]) -> Run:
        return self.workshop.run(self.pipeline(changes), queries)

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

    def other_texts(self) -> Sequence[str]:
        """Queries that the model has learnt from, beside the judged ones."""
        return ()

    def inherited_queries(self) -> set[str]:
        """The keys of the queries that it knows through models outside the present stack, such as a teacher."""
        return set()

    def close(self) -> None:  # noqa: B027
        """Called however the training ends."""
