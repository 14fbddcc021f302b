"""The results folder."""

import json
from pathlib import Path

from esstack.data.trec import write_qrels, write_run
from esstack.errors import UsageError
from esstack.evaluation.results import Results
from esstack.files import replacing, write_text

METRICS_FILE, REPORT_FILE, CHART_FILE, QRELS_FILE = (
    "metrics.json",
    "report.html",
    "comparison.png",
    "qrels.txt",
)


def prepare_folder(folder: Path) -> None:
    """Fails before the work rather than after it."""
    if (folder / QRELS_FILE).exists() and not (folder / "runs").is_dir():
        raise UsageError(
            f"{folder / QRELS_FILE} is not from an evaluation, and would be overwritten. Choose another --out."
        )
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write results into {folder}: {error.strerror}.") from None


def save_results(results: Results, folder: Path) -> None:
    """metrics.json goes first and comes back last, so a folder that has it is whole and of one run."""
    from esstack.evaluation.chart import draw_comparison
    from esstack.evaluation.report import render_report

    prepare_folder(folder)
    _forget_earlier_run(folder)
    summary = results.summary()
    for stage in results.stages:
        write_run(run_path(folder, stage.name), stage.run, stage.name)
    write_qrels(folder / QRELS_FILE, {query.id: query.grades for query in results.judgments.queries})
    with replacing(folder / CHART_FILE) as scratch:
        draw_comparison(summary, scratch)
    write_text(folder / REPORT_FILE, render_report(results, (folder / CHART_FILE).read_bytes()))
    write_text(folder / METRICS_FILE, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")


def run_path(folder: Path, stage: str) -> Path:
    return folder / "runs" / f"{Path(stage).name}.trec"


def _forget_earlier_run(folder: Path) -> None:
    try:
        earlier = [stage["name"] for stage in json.loads((folder / METRICS_FILE).read_bytes())["stages"]]
    except (OSError, ValueError, KeyError, TypeError):
        return
    (folder / METRICS_FILE).unlink()
    for stage in earlier:
        run_path(folder, stage).unlink(missing_ok=True)
