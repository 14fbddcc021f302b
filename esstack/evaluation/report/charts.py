"""Pictures of what each stage earns and costs."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from esstack.evaluation.report.tables import protocol_text

INK, ACCENT, MUTED = "#1f2933", "#1668b8", "#a9bfd6"
Point = tuple[float, float, str]
"""With the text beside it."""


def draw_comparison(summary: Mapping[str, Any], path: Path) -> None:
    stages = summary["stages"]
    names = [stage["name"] for stage in stages]
    quality = [stage["metrics"]["ndcg@10"] for stage in stages]
    colours = [ACCENT if value == max(quality) else MUTED for value in quality]
    panels = {
        "nDCG@10": (quality, "%.3f"),
        "Whole query up to this stage, median ms": ([s["total_latency_ms"]["p50"] for s in stages], "%.1f"),
    }
    figure = Figure(figsize=(9, 1.3 + 0.45 * len(stages)), layout="constrained")
    for axes, (title, (values, style)) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        axes.bar_label(axes.barh(names, values, color=colours, height=0.66), fmt=style, padding=4, color=INK)
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK)
        axes.set(xlim=(0, max(*values, 1e-3) * 1.16), xticks=[], ylim=(len(names) - 0.5, -0.5))
        axes.tick_params(length=0, colors=INK)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    essentials = {
        key: summary["protocol"][key] for key in summary["protocol"].keys() - {"fusion", "judgments"}
    }
    figure.supxlabel(protocol_text(essentials), fontsize=7.5, color="#5f6b76", wrap=True)
    figure.savefig(path, dpi=130)


def curves(panels: Mapping[str, Mapping[str, Sequence[Point]]], x_label: str, y_label: str) -> Figure:
    """Side-by-side panels of named lines."""
    figure = Figure(figsize=(3 + 4.2 * len(panels), 4.2), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, lines) in zip(row, panels.items(), strict=True):
        for name, points in lines.items():
            axes.plot([p[0] for p in points], [p[1] for p in points], marker="o", markersize=4, label=name)
            for x, y, note in points:
                axes.annotate(
                    note, (x, y), xytext=(0, 5), textcoords="offset points", ha="center", fontsize=8
                )
        axes.set_title(title, loc="left", fontsize=11, color=INK)
        axes.set_xlabel(x_label)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    row[0].set_ylabel(y_label)
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right upper", frameon=False, fontsize=9)
    return figure


def stage_scatter(
    points: Sequence[Point], intervals: Sequence[Sequence[float]], x_label: str, *, log_x: bool = False
) -> bytes:
    """nDCG@10 of each stage, with its interval, as SVG."""
    figure = Figure(figsize=(5, 3.3), layout="constrained")
    axes = figure.subplots()
    for number, ((x, y, name), (low, high)) in enumerate(zip(points, intervals, strict=True), 1):
        colour = ACCENT if number == len(points) else "#6b7f94"
        axes.plot([x, x], [low, high], color=colour, alpha=0.3, linewidth=3, solid_capstyle="round")
        axes.plot(x, y, "o", color=colour, markersize=8)
        # Of two stages with like scores, the lower one's name goes below its point.
        crowded = any(0 < other[1] - y < 0.15 * (high - low) for other in points)
        offset = 6, -12 if crowded else 5
        axes.annotate(name, (x, y), xytext=offset, textcoords="offset points", color=INK, parse_math=False)
    axes.set(xlabel=x_label, ylabel="nDCG@10", xscale="log" if log_x else "linear")
    axes.margins(x=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    figure.savefig(drawn := io.BytesIO(), format="svg", metadata={"Date": None})
    return drawn.getvalue()
