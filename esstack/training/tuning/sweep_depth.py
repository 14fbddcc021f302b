"""Quality against latency, over rerank depth, token budget and model."""

import random
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from esstack.core.errors import EsstackError, UsageError
from esstack.core.outputs import OutputFolder
from esstack.core.progress import progress
from esstack.core.settings import DEFAULT_CONFIG
from esstack.core.settings.defaults import choose
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.report.charts import curves
from esstack.evaluation.report.tables import protocol_text
from esstack.evaluation.statistics import Estimate
from esstack.training.settings_file import write_settings
from esstack.training.tuning.coordinate_ascent import Chooser
from esstack.training.tuning.rehearsal import Changes, Rehearsal
from esstack.training.tuning.sweep import SWEEP_FILES, Row, Sweep

TIMED_QUERIES = 20


def sweep_depth(
    rehearsal: Rehearsal,
    out: Path | None,
    depths: Sequence[int],
    tokens: Sequence[int],
    models: Sequence[str],
    max_latency_ms: float | None,
) -> Sweep:
    folder = out and OutputFolder.checked(
        out, "sweep depth", [*SWEEP_FILES, DEFAULT_CONFIG.name], rehearsal.inputs
    )
    settings, index, eval_set = rehearsal.settings, rehearsal.index, rehearsal.eval_set
    present = choose(settings, settings.kind or index.kind, index.locales)
    if not models and present.reranker == "none":
        raise UsageError("The reranker is switched off. Name the models to sweep with --models.")
    tokens = tokens or [max(16, round(present.rerank_tokens * factor)) for factor in (0.75, 1, 2)]
    deeper = {"depth": max(depths)} if max(depths) > settings.depth else {}
    options: list[Changes] = [{"reranker": "none", **deeper}]
    options += [
        {"reranker": model, "rerank_tokens": budget, "rerank_depth": depth, **deeper}
        for model, budget, depth in product(
            models or [present.reranker], sorted(set(tokens)), sorted(set(depths))
        )
    ]
    with progress("Sweeping", len(options)) as advance:
        chooser = Chooser(rehearsal, on_trial=advance)
        rows = [_row(rehearsal, option, Estimate.of(chooser.scores(option))) for option in options]

    affordable = [
        o
        for o, row in zip(options, rows, strict=True)
        if max_latency_ms is None or row["latency_p95_ms"] <= max_latency_ms
    ]
    if not affordable:
        raise EsstackError(
            f"Nothing fits {max_latency_ms:g} ms: retrieval alone has a p95 of {rows[0]['latency_p95_ms']} ms."
        )
    chosen = chooser.best(affordable, chooser.everything)
    best = rows[options.index(chosen)]
    honest = eval_set.scorer.values(MAIN_METRIC, chooser.held_out(partial(chooser.best, affordable))).mean()
    within = f" within {max_latency_ms:g} ms" if max_latency_ms is not None else ""
    sweep = Sweep(
        rows,
        eval_set.protocol,
        [
            protocol_text(eval_set.protocol),
            f"Best{within}: {', '.join(f'{name} {value}' for name, value in chosen.items())}. Picking the best of "
            f"a table flatters it; on unseen queries, expect {honest:.3f}.",
        ],
        best | {"cross_validated": float(honest)},
    )
    if folder:
        sweep.notes.append(f"Settings: {folder.path / DEFAULT_CONFIG}")
        lines: dict[str, list[tuple[float, float, str]]] = {}
        for row in rows:
            name = f"{Path(row['model']).name}, {row['tokens']} tokens" if row["depth"] else "no reranker"
            lines.setdefault(name, []).append((row["latency_ms"], row[MAIN_METRIC], str(row["depth"] or "")))
        chart = curves({"Points are rerank depths": lines}, "Whole query, median ms", "nDCG@10")
        with folder.writing() as new:
            write_settings(new, folder.path, settings, chosen)
            sweep.save(new, folder.path, chart)
    return sweep


def _row(rehearsal: Rehearsal, option: Changes, quality: Estimate) -> Row:
    pipeline, requests = rehearsal.pipeline(option), list(rehearsal.eval_set.requests.values())
    times = []
    for request in random.Random(0).choices(requests, k=TIMED_QUERIES + 2):
        rehearsal.pace.wait()
        times.append(sum(step.latency_ms for step in pipeline.run([request])[0].steps))
    median, slow = np.percentile(times[2:], [50, 95]).round(1).tolist()  # The first two warm it up.
    low, high = quality.interval(0)
    return {
        "model": option["reranker"],
        "tokens": option.get("rerank_tokens", 0),
        "depth": option.get("rerank_depth", 0),
        MAIN_METRIC: quality.mean,
        "low": low,
        "high": high,
        "latency_ms": median,
        "latency_p95_ms": slow,
    }
