"""Results as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

Table = list[list[str]]
"""The first row is the header."""


def aligned(table: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    ]
    return "\n".join(lines)


def metric_title(name: str) -> str:
    family, at, cut_off = name.partition("@")
    titles = {"ndcg": "nDCG", "mrr": "MRR", "map": "MAP", "recall": "Recall", "judged": "Judged", "p": "P"}
    return titles.get(family, family) + at + cut_off


def stage_table(summary: Mapping[str, Any]) -> Table:
    stages = summary["stages"]
    table = [
        ["Stage", *map(metric_title, stages[0]["metrics"]), "p50 ms", "p95 ms", "Total p50", "Fallbacks"]
    ]
    for stage in stages:
        times = *stage["latency_ms"].values(), stage["total_latency_ms"]["p50"]
        table.append(
            [
                stage["name"],
                *(f"{value:.3f}" for value in stage["metrics"].values()),
                *(f"{time:,.1f}" for time in times),
                f"{stage['fallback_rate']:.1%}",
            ]
        )
    return table


def label_table(summary: Mapping[str, Any]) -> Table:
    stages = summary["stages"]
    rows = [[s["name"], *(f"{share:.0%}" for share in s["labels_top10"].values())] for s in stages]
    return [["Top 10", *stages[0]["labels_top10"]], *rows]


def protocol_text(protocol: Mapping[str, Any]) -> str:
    parts = [f"{protocol['queries']:,} judged queries"]
    if "products" in protocol:
        source = (
            "retrieved from" if protocol["candidates"] == "retrieved" else "each ranking its judged list, of"
        )
        parts[0] += f", {source} {protocol['products']:,} products"
    parts += [f"gains {protocol['gains']}", f"relevant from grade {protocol['lowest_relevant_grade']:g}"]
    optional = {
        "mrr_cutoff": "MRR to rank {}",
        "unjudged_queries": "{} queries without judgments left out",
        "missing_products": "{} judged ids are not in the index",
        "filters": "filters {}",
        "fusion": "fusion: {}",
        "judgments": "judgments: {}",
    }
    parts += [text.format(protocol[key]) for key, text in optional.items() if protocol.get(key)]
    return f"Protocol: {'; '.join(parts)}."


def stage_notes(summary: Mapping[str, Any]) -> list[str]:
    notes = []
    for stage in summary["stages"]:
        name, usage = stage["name"], stage["usage"]
        if stage["empty_queries"]:
            notes.append(f"{name} found nothing for {stage['empty_queries']} queries, which score 0.")
        if stage["fallbacks"]:
            reasons = ", ".join(f"{reason} ({count})" for reason, count in stage["fallbacks"].items())
            notes.append(f"{name} kept the incoming order: {reasons}.")
        if usage["input_tokens"]:
            notes.append(
                f"{name} read {usage['input_tokens']:,} tokens and wrote {usage['output_tokens']:,}."
            )
    return notes


def results_text(summary: Mapping[str, Any]) -> str:
    notes = "\n".join([protocol_text(summary["protocol"]), *stage_notes(summary)])
    return "\n\n".join([notes, aligned(label_table(summary)), aligned(stage_table(summary))])
