"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from esstack.elastic.connection import Client, connect
from esstack.elastic.index import SearchIndex
from esstack.elastic.stored_judgments import load_judgments
from esstack.errors import DataError, UsageError
from esstack.models.shelf import ModelShelf
from esstack.progress import log
from esstack.ranking.assembly import assemble
from esstack.ranking.pipeline import Pipeline
from esstack.records import Hit, Judgments, Request
from esstack.settings import MAX_DEPTH, Settings

if TYPE_CHECKING:
    from esstack.evaluation.results import Results
    from esstack.indexing.ingest import IngestReport


class Stack:
    """One cluster and one set of settings. Keyword arguments are settings, as in `Stack(url=...)`."""

    def __init__(
        self, config: Path | str | None = None, *, preset: str | None = None, **settings: Any
    ) -> None:
        self.settings = Settings.load(config, preset, **settings)
        self.preset = preset
        self.models = ModelShelf(self.settings)
        self._pipelines: dict[tuple[str, str], Pipeline] = {}

    @cached_property
    def client(self) -> Client:
        return connect(self.settings)

    def ingest(
        self,
        source: Path | str,
        *,
        index: str,
        locale: str = "us",
        split: str = "test",
        version: Literal["small", "large"] = "small",
        sample: int | None = None,
        seed: int = 42,
        force: bool = False,
    ) -> IngestReport:
        """Build `index` from `source`. Several of ESCI's locales are separated by commas."""
        from esstack.data.catalogue import Selection
        from esstack.data.sources import open_source
        from esstack.elastic.builds import check_name
        from esstack.indexing.ingest import ingest

        check_name(index)
        locales = tuple(part.strip().lower() for part in locale.split(","))
        catalogue = open_source(source, Selection(locales, split, version, sample, seed), self.settings.home)
        return ingest(catalogue, index, self.client, self.settings, self.models, force=force)

    def pipeline(self, index: str, **changes: Any) -> Pipeline:
        """The pipeline on the build that `index` now names, with these settings changed."""
        opened = SearchIndex.open(self.client, index)
        if self.preset and opened.recipe.text_style != self.settings.text_style:
            opened = self._rebuilt_for_preset(opened)
        key = index, repr(changes)
        if key not in self._pipelines or self._pipelines[key].index.build != opened.build:
            self._pipelines[key] = assemble(opened, self.settings.changed(**changes), self.models)
        return self._pipelines[key]

    def search(
        self, text: str, *, index: str, top: int = 10, stage: str | None = None, locale: str = ""
    ) -> list[Hit]:
        """The best `top` products, each with its rank and score at every stage up to `stage`."""
        if not 1 <= top <= MAX_DEPTH:
            raise UsageError(f"top must be from 1 to {MAX_DEPTH:,}, not {top}.")
        deeper: dict[str, Any] = {"depth": top} if top > self.settings.depth else {}
        return self.pipeline(index, **deeper).search(Request(text, locale), top=top, until=stage)

    def judgments(self, index: str) -> Judgments:
        """The queries and judgments that were stored with `index`."""
        judgments = load_judgments(self.client, SearchIndex.open(self.client, index).build)
        if judgments is None:
            raise DataError(f"No judgments were stored with '{index}'. Name a file of them with --judgments.")
        return judgments

    def evaluate(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        gains: str | None = None,
        relevant_from: float | None = None,
        candidates: Literal["retrieved", "judged"] = "retrieved",
        metrics: Sequence[str] = (),
        sample: int | None = None,
        seed: int = 42,
    ) -> Results:
        """Score every stage. With `out`, also write the metrics, runs, chart and report there."""
        from esstack.data.labels import sample_queries
        from esstack.evaluation.evaluate import Protocol, evaluate
        from esstack.evaluation.folder import prepare_folder, save_results

        if out is not None:
            prepare_folder(Path(out))
        judged = self.judgments(index)
        judged = replace(judged, queries=sample_queries(judged.queries, sample, seed))
        changes: dict[str, Any] = {}
        if candidates == "judged":
            longest = max(len(query.grades) for query in judged.queries)
            changes = {
                "depth": longest,
                "window": longest,
                "rerank_depth": self.settings.rerank_depth or longest,
            }
        results = evaluate(
            self.pipeline(index, **changes), judged, Protocol(gains, relevant_from, candidates, metrics)
        )
        if out is not None:
            save_results(results, Path(out))
        return results

    def _rebuilt_for_preset(self, index: SearchIndex) -> SearchIndex:
        """A preset decides analysis and vectors too, so it needs an index of its own."""
        from esstack.indexing.copying import catalogue_of
        from esstack.indexing.ingest import ingest

        name = f"{index.record.name}.{self.preset}"
        log.info("The %s preset indexes differently, so it runs on a copy named '%s'.", self.preset, name)
        ingest(catalogue_of(index), name, self.client, self.settings, self.models)
        return SearchIndex.open(self.client, name)
