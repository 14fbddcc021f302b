"""Judgments, and everything that is measured on them."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from esstack.api.searching import Searching
from esstack.core.errors import NoJudgmentsError, UsageError
from esstack.core.progress import log
from esstack.core.records import JudgedQuery, Judgments
from esstack.core.settings import back_end
from esstack.index.managed_index import ManagedIndex
from esstack.index.opening import open_index
from esstack.index.stored_judgments import load_judgments
from esstack.ranking.pipeline import Pipeline

if TYPE_CHECKING:
    from esstack.data.tables.table import Dialect
    from esstack.evaluation.evaluate import Protocol
    from esstack.evaluation.results import Results

GENTLE_QUERIES_PER_SECOND = 10

JudgmentSource = Judgments | Path | str | Sequence[Path | str] | None
"""Files add to each other in order. None takes those stored with the index."""


class Measuring(Searching):
    def judgments(
        self,
        index: str,
        source: JudgmentSource = None,
        *,
        queries: Path | str | Sequence[JudgedQuery] | None = None,
        columns: Mapping[str, str] | None = None,
        alone: bool = False,
        sample: int | None = None,
        seed: int = 42,
    ) -> Judgments:
        """`queries` is a file that gives the text, filters, tags or traffic of the queries that `source` judges.

        A `to-label.csv`, or a judge's labels of the stored queries, add to the stored judgments unless `alone`.
        """
        from esstack.data.judgment_files import read_judgments
        from esstack.data.labels import sample_queries
        from esstack.data.merging import describe_queries
        from esstack.data.topics import read_topics
        from esstack.evaluation.pairs_to_label import add_labels, add_to_stored

        opened = open_index(self.client, index, self.settings)
        dialect = self._dialect(index)
        stored = load_judgments(self.client, opened.build) if isinstance(opened, ManagedIndex) else None
        if isinstance(source, Judgments):
            judgments = source
        elif source:
            paths = [Path(path) for path in ([source] if isinstance(source, str | Path) else source)]
            if stored and not (columns or alone) and add_to_stored(stored, paths, dialect):
                judgments = add_labels(stored, paths, dialect)
            else:
                judgments = read_judgments(
                    paths, dialect, labels=stored.labels if stored else None, columns=columns
                )
        elif stored:
            judgments = stored
        else:
            raise NoJudgmentsError(
                f"No judgments are stored with '{index}'. Name a file of them with --judgments, or have a "
                "model make one from a list of queries: esstack judge --help"
            )
        judgments = describe_queries(judgments, read_topics(queries, dialect) if queries else [], stored)
        files = (*judgments.files, *([Path(queries)] if isinstance(queries, Path | str) else []))
        return replace(judgments, queries=sample_queries(judgments.queries, sample, seed), files=files)

    def evaluate(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        judgments: JudgmentSource = None,
        gains: str | None = None,
        relevant_from: float | None = None,
        candidates: Literal["retrieved", "judged"] = "retrieved",
        metrics: Sequence[str] = (),
        filters: Sequence[str] = (),
        sample: int | None = None,
        seed: int = 42,
        repeats: int = 1,
    ) -> Results:
        """Score every stage. With `out`, also write the metrics, runs, chart and report there."""
        from esstack.evaluation.evaluate import Protocol

        judged = self.judgments(index, judgments, sample=sample, seed=seed)
        changes: dict[str, Any] = {}
        if candidates == "judged":
            longest = max(len(query.grades) for query in judged.queries)
            changes = {
                "depth": longest,
                "window": longest,
                "rerank_depth": min(self.settings.rerank_depth or longest, longest),
            }
        protocol = Protocol(gains, relevant_from, candidates, tuple(metrics), tuple(filters))
        return self._evaluate(index, changes, judged, protocol, repeats, out)

    def rerun(self, results: Path | str, *, out: Path | str | None = None) -> Results:
        """Evaluate again with the settings and judgments that a results folder recorded."""
        from esstack.evaluation.evaluate import Protocol
        from esstack.evaluation.record import check_same_inputs, make_record, recorded_settings
        from esstack.evaluation.results_folder import SavedResults

        if out is not None and Path(out).resolve() == Path(results).resolve():
            raise UsageError(
                f"That would overwrite the results that it repeats. Choose another --out than {out}."
            )
        saved = SavedResults(Path(results))
        record, index = saved.summary["record"], saved.summary["protocol"]["index"]
        with tempfile.TemporaryDirectory() as scratch:
            changes = recorded_settings(record, Path(scratch))
            if changes["llm"] != self.settings.llm:  # A file must not decide where product text is sent.
                raise UsageError(f"That run used {changes['llm'] or 'no LLM'}. Set --llm alike to repeat it.")
            if record.get("llm_at_own_address") and not self.settings.llm_server(back_end(changes["llm"])):
                raise UsageError(
                    f"That run reached {changes['llm']} at an address of its own. Set llm_url too."
                )
            given = self.settings.model_fields_set & record["settings"].keys()
            if ignored := sorted(name for name in given if self.settings.ranking()[name] != changes[name]):
                log.warning("A repeat takes the recorded settings, not your %s.", ", ".join(ignored))
            check_same_inputs(
                record, make_record(self.pipeline(index, **changes), self.settings.changed(**changes))
            )
            return self._evaluate(
                index, changes, saved.judgments, Protocol(**record["protocol"]), record["repeats"], out
            )

    def _evaluate(
        self,
        index: str,
        changes: dict[str, Any],
        judgments: Judgments,
        protocol: Protocol,
        repeats: int,
        out: Path | str | None,
    ) -> Results:
        from esstack.evaluation.evaluate import evaluate
        from esstack.evaluation.pairs_to_label import self_judging
        from esstack.evaluation.record import make_record
        from esstack.evaluation.results_folder import results_folder, save_results

        if repeats > 1:
            changes = changes | {"llm_cache": False}
        pipeline, settings = self.pipeline(index, **changes), self.settings.changed(**changes)
        inputs = [*judgments.files, *settings.files]
        folder = None if out is None else results_folder(Path(out), pipeline.stages, inputs)
        results = evaluate(
            pipeline, judgments, protocol, queries_per_second=self._pace(pipeline), repeats=repeats
        )
        if "llm" in pipeline.stages:
            results.protocol.update(self_judging(results.judgments, [self.settings.llm]))
        results.record.update(make_record(pipeline, settings))
        if folder:
            save_results(results, folder)
        return results

    def _dialect(self, index: str) -> Dialect:
        from esstack.data.tables.table import Dialect

        return Dialect.of(self.settings, open_index(self.client, index, self.settings).locales[0])

    def _pace(self, pipeline: Pipeline) -> float | None:
        """Someone else's index may be serving their shoppers."""
        gentle = None if isinstance(pipeline.index, ManagedIndex) else GENTLE_QUERIES_PER_SECOND
        return self.settings.queries_per_second or gentle
