"""What the methods that train a transformer share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from esstack.core.records import Product, Ranking, Request
from esstack.core.settings import Settings
from esstack.core.settings.defaults import choose
from esstack.models.model_cache import Model, ModelCache
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.training.method import TrainingMethod, Workshop
from esstack.training.neural.trainer import Row, Schedule, check_trainable, run_trainer


class ScratchModelCache(ModelCache):
    """Compiles the models under `scratch` into it, so that their compiled forms go when they do."""

    def __init__(self, shared: ModelCache, settings: Settings, scratch: Path) -> None:
        super().__init__(settings.changed(home=scratch))
        self._shared, self._scratch = shared, scratch

    def start_loading(self, kind: Callable[[str, Settings], Model], name: str) -> Future[Model]:
        if Path(name).is_relative_to(self._scratch):
            return super().start_loading(kind, name)
        return self._shared.start_loading(kind, name)


class NeuralMethod(TrainingMethod):
    def __init__(
        self, workshop: Workshop, *, steps: int | None = None, learning_rate: float | None = None
    ) -> None:
        check_trainable(workshop.settings)
        shelf = ScratchModelCache(workshop.models, workshop.settings, workshop.scratch)
        super().__init__(replace(workshop, models=shelf))
        self._asked: dict[str, Any] = {"steps": steps, "learning_rate": learning_rate}

    @property
    def options(self) -> Mapping[str, Any]:
        return {name: value for name, value in self._asked.items() if value}

    @cached_property
    def stage(self) -> CrossEncoderReranker:
        """The present cross-encoder stage or, in a stack that has none, the default one."""
        shop = self.workshop
        usual = choose(shop.settings.changed(reranker=None), shop.index.kind, shop.index.locales).reranker
        stages = shop.pipeline({"reranker": usual} if shop.settings.reranker == "none" else {}).rerankers
        return next(stage for stage in stages if isinstance(stage, CrossEncoderReranker))

    def retrieved(
        self, requests: Mapping[str, Request], until: str | None = None
    ) -> Iterator[tuple[str, Request, Ranking]]:
        """Each request as it was understood, and what would reach the cross-encoder."""
        pipeline = self.workshop.pipeline({"reranker": self.stage.model_name})
        until = until or pipeline.stages[pipeline.stages.index(self.stage.name) - 1]
        for id, ranking in self.workshop.rankings(pipeline, requests, until):
            yield id, ranking.request or requests[id], ranking

    def fetch(self, request: Request, ids: Sequence[str]) -> list[Product]:
        """In this order, without those that the index lacks."""
        (found,) = self.workshop.index.fetch([(request, ids)])
        return [found[id] for id in ids if id in found]

    def learn(self, model: Any, loss: Any, rows: Sequence[Row], usual: Schedule, folder: Path) -> None:
        schedule = replace(usual, **{name: value for name, value in self._asked.items() if value})
        run_trainer(model, loss, rows, schedule, folder, self.workshop.settings, self.workshop.seed)
