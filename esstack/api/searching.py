"""Settings, the connection, pipelines and search."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from esstack.core.errors import UsageError
from esstack.core.progress import log
from esstack.core.records import Hits, Request
from esstack.core.settings import MAX_DEPTH, Settings
from esstack.index.connection import Client, connect
from esstack.index.external_index import ExternalIndex
from esstack.index.managed_index import ManagedIndex
from esstack.index.opening import open_index
from esstack.index.search_index import SearchIndex
from esstack.models.model_cache import ModelCache
from esstack.ranking.builder import assemble
from esstack.ranking.pipeline import MAX_HISTORY, Pipeline

PIPELINES_KEPT = 32


class Searching:
    def __init__(
        self, /, config: Path | str | None = None, *, preset: str | None = None, **settings: Any
    ) -> None:
        self.settings = Settings.load(config, preset, **settings)
        self.preset = preset
        self.models = ModelCache(self.settings)
        self._pipelines: dict[tuple[str, str], Pipeline] = {}

    @cached_property
    def client(self) -> Client:
        return connect(self.settings)

    def pipeline(self, index: str, **changes: Any) -> Pipeline:
        """The pipeline on what `index` now names, with these settings changed."""
        settings = self.settings.changed(**changes)
        opened = open_index(self.client, index, settings)
        if self.preset and opened.text_style != settings.text_style:
            opened = self._rebuilt_for_preset(opened)
        key = index, repr(changes)
        pipeline = self._pipelines.pop(key, None)
        if pipeline is None or pipeline.index != opened:
            if isinstance(opened, ExternalIndex):
                log.info("%s", opened.describe())
            pipeline = assemble(opened, settings, self.models)
        self._pipelines = dict([*list(self._pipelines.items())[-PIPELINES_KEPT:], (key, pipeline)])
        return pipeline

    def search(
        self,
        text: str,
        *,
        index: str,
        top: int = 10,
        stage: str | None = None,
        filters: Sequence[str] = (),
        locale: str = "",
        parameters: Mapping[str, Any] | None = None,
        verbatim: bool = False,
        history: Sequence[str] = (),
    ) -> Hits:
        """The best `top` products, each with its rank and score at every stage up to `stage`.

        `history` holds the ids of the shopper's recent products, oldest first, for the `personal` model.
        """
        if isinstance(history, str) or len(history) > MAX_HISTORY:
            raise UsageError(f"history is a list of at most {MAX_HISTORY} product ids.")
        if history and not self.settings.personal:
            log.warning("The history changes nothing without a model from `esstack train personal`.")
        if not 1 <= top <= MAX_DEPTH:
            raise UsageError(f"top must be from 1 to {MAX_DEPTH:,}, not {top}.")
        changes: dict[str, Any] = {"depth": top} if top > self.settings.depth else {}
        if self.settings.llm and stage in ("bm25", "dense", "hybrid", "cross_encoder"):
            changes["llm_rerank"] = False
        request = Request(
            text,
            locale,
            filters=tuple(filters),
            parameters=parameters or {},
            verbatim=verbatim,
            history=tuple(map(str, history)),
        )
        return self.pipeline(index, **changes).search(request, top=top, until=stage)

    def _rebuilt_for_preset(self, index: SearchIndex) -> SearchIndex:
        """A preset decides analysis and vectors too, so it needs an index of its own."""
        from esstack.index.building.copying import copy_for_preset

        if not isinstance(index, ManagedIndex):
            raise UsageError(
                f"A preset has to build an index. Make a copy first: esstack copy {index.name} --index NAME"
            )
        name = copy_for_preset(index, str(self.preset), self.settings, self.models)
        return open_index(self.client, name, self.settings)
