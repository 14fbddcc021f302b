"""The picture of what each stage earns and costs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from esstack.evaluation.tables import protocol_text

INK, ACCENT, MUTED = "#1f2933", "#1668b8", "#a9bfd6"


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
