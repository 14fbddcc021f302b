"""Answers searches from the same pipeline as `search` and `evaluate`, and keeps up with its index."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from esstack.core import Hits, Ranking, Request, Step, check_query
from esstack.core.errors import EsstackError, UsageError
from esstack.core.progress import log
from esstack.core.settings import Changes, Settings
from esstack.index.errors import RefusedError
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.contracts import BASELINE
from esstack.ranking.storefront.page import PageRequest, Storefront
from esstack.server.click_log import ClickLog
from esstack.server.experiments import interleaved, swap_draw, swap_first
from esstack.server.fallbacks import with_fallbacks

T = TypeVar("T")
REFRESH_SECONDS = 1.0
DOCUMENTS_AT_ONCE = 32


class OutOfTimeError(EsstackError):
    pass


@dataclass(frozen=True)
class Page:
    hits: Hits
    query_id: str | None
    """If the search was logged."""


class Service:
    def __init__(
        self, openers: Sequence[Callable[[], PipelineBuilder]], settings: Settings, workers: int
    ) -> None:
        """A second opener gives the pipeline to interleave with the first."""
        self.settings, self._openers, self._workers = settings, openers, workers
        self.log = ClickLog(settings.click_log) if settings.click_log else None
        if not self.log and (len(openers) > 1 or settings.swap_rate):
            raise UsageError("Interleaving and swaps tell nothing without clicks. Set --click-log too.")
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._opened: list[PipelineBuilder] = []
        self.storefronts: list[Storefront] = []
        self._refreshing = threading.Lock()
        self._stopped = threading.Event()
        self.trouble: str | None = None
        self.refresh()
        threading.Thread(target=self._keep_up, daemon=True).start()

    def close(self) -> None:
        self._stopped.set()
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    def refresh(self) -> None:
        """A new build serves only once its models are loaded and it has answered a query."""
        with self._refreshing:
            opened = [open_builder() for open_builder in self._openers]
            if list(map(id, opened)) == list(map(id, self._opened)):
                return
            for builder in opened:
                # A template may need a parameter that only callers give.
                with contextlib.suppress(UsageError):
                    builder.pipeline.warm_up(Request("warm up"))
            opened[0].suggester.warm_up()
            self.storefronts = [
                replace(
                    builder.storefront, pipeline=with_fallbacks(builder.pipeline, self._pools, self._workers)
                )
                for builder in opened
            ]
            self._opened = opened

    def deadline(self) -> float:
        return time.monotonic() + self.settings.deadline_ms / 1000

    def search(
        self, request: Request, window: PageRequest, stage: str | None = None, client_id: str = ""
    ) -> Page:
        return self._on_the_present_build(lambda: self._search(request, window, stage, client_id))

    def suggest(self, request: Request, size: int) -> list[str]:
        return self._on_the_present_build(lambda: self._opened[0].suggester.suggest(request, size))

    def _on_the_present_build(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except RefusedError as refusal:
            if refusal.status != 404:
                raise
        self.refresh()  # The build was deleted before the next regular look.
        return action()

    def side_by_side(self, request: Request, top: int) -> Ranking:
        """Every stage's answer, with the products at the top of each."""
        pipeline = self.storefronts[0].pipeline
        (ranking,) = pipeline.run([request])
        apart = [
            pipeline.run([request if name == BASELINE else ranking.request], name)[0].steps[-1]
            for name in pipeline.stages[: len(pipeline.retrievers) - 1]
        ]
        steps = (
            *apart,
            *(step for step in ranking.steps if step.name not in {other.name for other in apart}),
        )
        shown = Step("", tuple({id: None for step in steps for id in step.ids[:top]}))
        (filled,) = pipeline.with_products([ranking.then(shown)], len(shown.ids))
        return replace(filled, steps=steps)

    def rerank(self, query: str, documents: Sequence[str], tokens: int, deadline: float) -> list[float]:
        """The cross-encoder's raw logits."""
        check_query(query)
        if self._opened[0].defaults.reranker == "none":
            raise UsageError("This service runs no cross-encoder.")
        stage = self._opened[0].cross_encoder()
        logits = [np.empty(0, np.float32)]
        for start in range(0, len(documents), DOCUMENTS_AT_ONCE):
            if time.monotonic() > deadline:
                raise OutOfTimeError(
                    f"Only {start} of {len(documents)} documents were scored in time. Send fewer, lower "
                    "max_tokens_per_doc, or raise the service's deadline_ms."
                )
            logits.append(stage.model.logits(query, documents[start : start + DOCUMENTS_AT_ONCE], tokens))
        return [float(logit) for logit in np.concatenate(logits)]

    def _search(self, request: Request, window: PageRequest, stage: str | None, client_id: str) -> Page:
        storefront, *rivals = self.storefronts
        ranking = storefront.rank_for_shoppers(request, stage)
        notes: dict[str, Any] = {"filters": request.filters, "sort": window.sort, "stage": stage}
        if request.locale:
            notes["locale"] = request.locale
        teams: dict[str, str] = {}
        if stage is None and window.sort is None and ranking.ids and ranking.request.text:
            draw = random.Random(repr((client_id, request.text, request.filters)))
            if rivals:
                ranking, teams = interleaved(ranking, rivals[0].rank_for_shoppers(request), draw)
            elif (
                dice := swap_draw(draw, client_id, window.offset, window.size)
            ) and dice.random() < self.settings.swap_rate:
                ids, notes["swapped_with"] = swap_first(ranking.ids, dice)
                ranking = ranking.then(Step("swapped", tuple(ids)))
        hits = storefront.page(ranking, window)
        ids = [hit.id for hit in hits]
        if teams:
            notes["teams"] = [teams.get(id, "") for id in ids]
        # A page with no query tells nothing of relevance.
        if not (self.log and ranking.request.text):
            return Page(hits, None)
        return Page(hits, self.log.search(request.text, client_id, ids, window.offset, notes))

    def _keep_up(self) -> None:
        while not self._stopped.wait(REFRESH_SECONDS):
            try:
                self.refresh()
                trouble = None
            except Exception as error:  # Whatever it is, this thread must live to follow the next swap.
                trouble = str(error) or repr(error)
            if trouble != self.trouble:
                log.warning("%s", trouble or "Elasticsearch answers again.")
            self.trouble = trouble


def impatient(settings: Settings) -> Changes:
    """A shopper does not wait through the retries that suit an ingest, nor for a reply that would come too late."""
    timeout = min(settings.request_timeout, max(1, settings.deadline_ms / 1000))
    llm_timeout = min(settings.llm_timeout, max(10, timeout))
    return {"retries": min(settings.retries, 1), "request_timeout": timeout, "llm_timeout": llm_timeout}
