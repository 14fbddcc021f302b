"""What the methods that train a transformer share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from esstack.core import Product, Ranking, Request
from esstack.core.settings import Settings
from esstack.core.settings.sections import MachineSettings
from esstack.evaluation.running import rankings_of
from esstack.models.model_cache import Model, ModelCache
from esstack.ranking.rescoring import Rescorer
from esstack.training.method import TrainingJob, TrainingMethod
from esstack.training.neural.trainer import Row, Schedule, check_trainable, run_trainer


class ScratchModelCache(ModelCache):
    """Compiles the models under `scratch` into it, so that their compiled forms go when they do."""

    def __init__(self, shared: ModelCache, settings: Settings, scratch: Path) -> None:
        super().__init__(settings.changed(home=scratch))
        self._shared, self._scratch = shared, scratch

    def start_loading(self, kind: Callable[[str, MachineSettings], Model], name: str) -> Future[Model]:
        if Path(name).is_relative_to(self._scratch):
            return super().start_loading(kind, name)
        return self._shared.start_loading(kind, name)


class NeuralMethod(TrainingMethod):
    def __init__(
        self, job: TrainingJob, *, steps: int | None = None, learning_rate: float | None = None
    ) -> None:
        check_trainable(job.settings)
        models = ScratchModelCache(job.builder.models, job.settings, job.scratch)
        super().__init__(replace(job, builder=replace(job.builder, models=models)))
        self.stage = self.job.builder.cross_encoder()
        asked = {"steps": steps, "learning_rate": learning_rate}
        self._schedule: dict[str, Any] = {name: value for name, value in asked.items() if value}

    @property
    def options(self) -> Mapping[str, Any]:
        return self._schedule

    def retrieved(
        self, requests: Mapping[str, Request], until: str | None = None
    ) -> Iterator[tuple[str, Ranking]]:
        """What retrieval found for each request. The ranking holds the request as it was understood."""
        pipeline = self.job.builder.without_llm(reranker=self.stage.model_name)
        pipeline = pipeline.keeping(lambda stage: stage.name != Rescorer.name)
        until = until or pipeline.stages[pipeline.stages.index(self.stage.name) - 1]
        return rankings_of(pipeline, requests, until)

    def fetch(self, request: Request, ids: Sequence[str]) -> list[Product]:
        """In this order, without those that the index lacks."""
        (found,) = self.job.index.fetch([(request, ids)])
        return [found[id] for id in ids if id in found]

    def learn(self, model: Any, loss: Any, rows: Sequence[Row], usual: Schedule, folder: Path) -> None:
        schedule = replace(usual, **self._schedule)
        run_trainer(model, loss, rows, schedule, folder, self.job.settings, self.job.seed)
