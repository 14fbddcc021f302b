"""Quality against latency, over rerank depth, token budget and model."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

from esstack.core.errors import EsstackError, UsageError
from esstack.core.outputs import OutputFolder
from esstack.core.progress import progress
from esstack.core.settings import Changes
from esstack.core.settings.sources import DEFAULT_CONFIG
from esstack.evaluation.eval_set import EvalSet
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.report.charts import Point, curves
from esstack.evaluation.report.tables import protocol_text
from esstack.evaluation.statistics import Estimate
from esstack.evaluation.timing import latency, sample_to_time, time_queries
from esstack.ranking.builder import PipelineBuilder
from esstack.training.settings_file import write_settings
from esstack.training.tuning.coordinate_ascent import Trials
from esstack.training.tuning.sweep import SWEEP_FILES, Row, Sweep

TIMED_QUERIES = 20


def sweep_depth(
    builder: PipelineBuilder,
    eval_set: EvalSet,
    out: Path | None,
    depths: Sequence[int],
    tokens: Sequence[int],
    models: Sequence[str],
    max_latency_ms: float | None,
    seed: int,
) -> Sweep:
    settings, present = builder.settings, builder.defaults
    inputs = [*eval_set.judgments.files, *settings.files]
    folder = out and OutputFolder.checked(out, "sweep depth", [*SWEEP_FILES, DEFAULT_CONFIG.name], inputs)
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
        trials = Trials(builder, eval_set, advance)
        qualities = [Estimate.of(trials.scores(option)) for option in options]
    pipelines = [builder.without_llm(**option) for option in options]
    timed = time_queries(pipelines, sample_to_time(eval_set.requests, TIMED_QUERIES))
    rows = list(map(_row, options, qualities, map(latency, timed)))

    affordable = [
        o
        for o, row in zip(options, rows, strict=True)
        if max_latency_ms is None or row["latency_p95_ms"] <= max_latency_ms
    ]
    if not affordable:
        raise EsstackError(
            f"Nothing fits {max_latency_ms:g} ms: retrieval alone has a p95 of {rows[0]['latency_p95_ms']} ms."
        )
    chosen = trials.best(affordable, trials.all_queries)
    best = rows[options.index(chosen)]
    honest = eval_set.scorer.values(
        MAIN_METRIC, trials.cross_validated(partial(trials.best, affordable), seed)
    ).mean()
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
        with folder.writing() as new:
            write_settings(new, folder.path, settings, chosen)
            sweep.save(new, folder.path, _chart(rows))
    return sweep


def _chart(rows: Sequence[Row]) -> Figure:
    lines: dict[str, list[Point]] = {}
    for row in rows:
        name = f"{Path(row['model']).name}, {row['tokens']} tokens" if row["depth"] else "no reranker"
        lines.setdefault(name, []).append((row["latency_ms"], row[MAIN_METRIC], str(row["depth"] or "")))
    return curves({"Points are rerank depths": lines}, "Whole query, median ms", "nDCG@10")


def _row(option: Changes, quality: Estimate, milliseconds: Mapping[str, float]) -> Row:
    low, high = quality.interval(0)
    return {
        "model": option["reranker"],
        "tokens": option.get("rerank_tokens", 0),
        "depth": option.get("rerank_depth", 0),
        MAIN_METRIC: quality.mean,
        "low": low,
        "high": high,
        "latency_ms": round(milliseconds["p50"], 1),
        "latency_p95_ms": round(milliseconds["p95"], 1),
    }
