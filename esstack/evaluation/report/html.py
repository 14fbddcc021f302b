"""The one-file HTML report."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.report.charts import stage_scatter
from esstack.evaluation.report.formatting import evidence, overall, reservations
from esstack.evaluation.report.tables import (
    protocol_text,
    rewriter_table,
    stage_notes,
    stage_table,
    verdict_table,
)
from esstack.evaluation.results import SHOWN, Results, label_names

MOST_QUERIES_LISTED = 2000
UNANSWERABLE = "nothing relevant to find"


def render_report(results: Results, summary: Mapping[str, Any], pairs_file: Path | None) -> str:
    stages = summary["stages"]
    first, last = stages[0], stages[-1]
    title, facts = overall(summary)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("esstack.evaluation.report"), autoescape=True)
    return templates.get_template("report.html").render(
        summary=summary,
        first=first,
        last=last,
        verdict=facts["verdict"] if facts else "undecided",
        title=title,
        evidence=[*evidence(facts), *reservations(facts)] if facts else [],
        pairs_file=pairs_file and pairs_file.name,
        notes=[protocol_text(results.protocol), *stage_notes(summary)],
        rewriter_table=rewriter_table(summary),
        stage_table=stage_table(summary),
        verdict_table=verdict_table(summary),
        latency_chart=_chart(
            stages, [max(s["total_latency_ms"]["p50"], 0.1) for s in stages], "Whole query, median ms"
        ),
        recall_chart=_chart(stages, [s["metrics"]["recall@100"] for s in stages], "Recall@100"),
        data=_queries(results),
    )


def _chart(stages: list[dict[str, Any]], across: list[float], label: str) -> str:
    points = [
        (x, stage["metrics"][MAIN_METRIC], stage["name"]) for x, stage in zip(across, stages, strict=True)
    ]
    intervals = [stage["intervals"][MAIN_METRIC] for stage in stages]
    drawn = stage_scatter(points, intervals, label, log_x=max(across) > 100 * max(min(across), 0.1))
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn).decode()}"


def _queries(results: Results) -> dict[str, Any]:
    """Worst first. A hit is a position in its query's list of products, which keeps the file small."""
    names = label_names(results.judgments)
    final = results.stages[-1].per_query[MAIN_METRIC]
    slices: dict[str, list[str]] = {}
    for name, ids in results.slices.items():
        for id in ids:
            slices.setdefault(id, []).append(name)
    queries = []
    attainable = results.diagnosis.attainable
    worst_first = sorted(
        results.judgments.queries, key=lambda q: (not attainable[q.id], final[q.id] - attainable[q.id])
    )
    for query in worst_first[:MOST_QUERIES_LISTED]:
        tops = [stage.steps[query.id].ids[:SHOWN] for stage in results.stages]
        shown = {id: position for position, id in enumerate(dict.fromkeys(id for top in tops for id in top))}
        titles = results.titles[query.id]
        queries.append(
            {
                "text": query.text,
                "slices": [
                    *slices.get(query.id, []),
                    *query.filters,
                    *[UNANSWERABLE] * (not attainable[query.id]),
                ],
                "scores": [round(stage.per_query[MAIN_METRIC][query.id], 3) for stage in results.stages],
                "losses": {
                    cause: round(loss, 2) for cause, loss in results.diagnosis.losses[query.id].items()
                },
                "products": [[id, titles.get(id, ""), names.get(query.grades.get(id, -1))] for id in shown],
                "tops": [[shown[id] for id in top] for top in tops],
            }
        )
    labels = list(dict.fromkeys(names.values()))
    return {"stages": [stage.name for stage in results.stages], "labels": labels, "queries": queries}
