"""The results folder."""

import contextlib
import json
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from esstack.core import JudgedQuery, Judgments, Run
from esstack.core.errors import DataError, UsageError
from esstack.core.files import write_text
from esstack.core.outputs import OutputFolder, finish_interrupted
from esstack.core.progress import log
from esstack.data.trec import read_run, write_qrels, write_run
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.pairs_to_label import PAIRS_FILE, discard_if_unlabelled, export_pairs, scale_of
from esstack.evaluation.results import FORMAT, Results
from esstack.evaluation.unjudged import pairs_to_label
from esstack.evaluation.verdict import considered_depth

METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
CHART_FILE = "comparison.png"
QRELS_FILE = "qrels.txt"
QUERIES_FILE = "queries.json"


class SavedResults:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        finish_interrupted(folder)
        self.summary = self._read(METRICS_FILE)
        if not isinstance(self.summary, dict) or "record" not in self.summary:
            raise DataError(f"{folder / METRICS_FILE} was not written by `esstack evaluate`.")
        if self.summary["format"] != FORMAT:
            raise DataError(f"{folder} was written by a newer esstack. Upgrade esstack to read it.")
        self.stage_names: list[str] = [stage["name"] for stage in self.summary["stages"]]

    @classmethod
    def holding(cls, run: Path) -> "SavedResults | None":
        """The results that this run file is part of."""
        folder = run.absolute().parent.parent
        if (folder / METRICS_FILE).exists() and run.absolute() == run_path(folder, run.stem):
            with contextlib.suppress(DataError):
                saved = cls(folder)
                return saved if run.stem in saved.stage_names else None
        return None

    def run(self, stage: str) -> Run:
        if stage not in self.stage_names:
            raise UsageError(f"{self.folder} has no stage '{stage}'. It has: {', '.join(self.stage_names)}.")
        return read_run(run_path(self.folder, stage))

    @property
    def judgments(self) -> Judgments:
        queries = [JudgedQuery.from_json(entry["query"]) for entry in self.entries]
        return Judgments(queries, dict(self._queries["labels"]), self.summary["protocol"]["judgments"])

    @cached_property
    def titles(self) -> dict[str, dict[str, str]]:
        return {entry["query"]["id"]: entry["titles"] for entry in self.entries}

    @property
    def matches(self) -> dict[str, dict[str, float]]:
        return {entry["query"]["id"]: entry["matches"] for entry in self.entries if entry.get("matches")}

    @property
    def entries(self) -> list[dict[str, Any]]:
        """Each query with its scores, losses and titles."""
        return list(self._queries["queries"])

    @cached_property
    def _queries(self) -> Any:
        return self._read(QUERIES_FILE)

    def _read(self, name: str) -> Any:
        try:
            return orjson.loads((self.folder / name).read_bytes())
        except (OSError, ValueError):
            raise DataError(f"{self.folder} holds no whole results: {name} is missing or damaged.") from None


def results_folder(path: Path, stages: Iterable[str], inputs: Collection[Path]) -> OutputFolder:
    runs = [run_path(Path(), stage).as_posix() for stage in stages]
    names = [METRICS_FILE, REPORT_FILE, CHART_FILE, QRELS_FILE, QUERIES_FILE, *runs]
    return OutputFolder.checked(path, "evaluate", names, inputs)


def save_results(results: Results, folder: OutputFolder) -> None:
    from esstack.evaluation.report.charts import draw_comparison
    from esstack.evaluation.report.html import render_report

    summary = results.summary()
    with folder.writing() as new:
        for stage in results.stages:
            write_run(run_path(new, stage.name), stage.run, stage.name)
        write_qrels(new / QRELS_FILE, {query.id: query.grades for query in results.judgments.queries})
        draw_comparison(summary, new / CHART_FILE)
        _save_queries(results, new / QUERIES_FILE)
        write_text(new / METRICS_FILE, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
        write_text(new / REPORT_FILE, render_report(results, summary, _export_pairs(results, folder.path)))


def run_path(folder: Path, stage: str) -> Path:
    return folder / "runs" / f"{Path(stage).name}.trec"


def _save_queries(results: Results, path: Path) -> None:
    entries = [
        {
            "query": query.to_json(),
            "scores": {stage.name: stage.per_query[MAIN_METRIC][query.id] for stage in results.stages},
            "losses": results.diagnosis.losses[query.id],
            "attainable": results.diagnosis.attainable[query.id],
            "matches": results.matches.get(query.id),
            "titles": results.titles[query.id],
            "traces": {s.name: traces for s in results.stages if (traces := s.steps[query.id].traces)},
        }
        for query in results.judgments.queries
    ]
    write_text(
        path, orjson.dumps({"labels": list(results.judgments.labels.items()), "queries": entries}).decode()
    )


def _export_pairs(results: Results, folder: Path) -> Path | None:
    first, last = results.baseline, results.stages[-1]
    if last is first or not last.against[first.name].unjudged_could_reverse:
        discard_if_unlabelled(folder / PAIRS_FILE)
        return None
    pairs = pairs_to_label(first.run, last.run, results.scorer.gains, considered_depth(MAIN_METRIC))
    path = export_pairs(folder / PAIRS_FILE, pairs, results.judgments, results.titles)
    log.info(
        "Unjudged hits leave the verdict open. Fill in grades (%s) from the top of %s, then run: "
        "esstack compare %s %s --judgments %s. `esstack judge --pairs FILE` has a model label them.",
        scale_of(results.judgments), path, run_path(folder, first.name), folder, path,
    )  # fmt: skip
    return path
