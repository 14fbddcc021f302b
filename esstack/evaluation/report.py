"""The one-file HTML report."""

import base64

import jinja2

from esstack.evaluation.results import Results
from esstack.evaluation.tables import label_table, protocol_text, stage_notes, stage_table


def render_report(results: Results, chart: bytes) -> str:
    summary = results.summary()
    templates = jinja2.Environment(loader=jinja2.PackageLoader("esstack.evaluation"), autoescape=True)
    return templates.get_template("report.html").render(
        summary=summary,
        notes=[protocol_text(results.protocol), *stage_notes(summary)],
        chart=base64.b64encode(chart).decode(),
        tables={"Stages": stage_table(summary), "Labels in the top 10": label_table(summary)},
    )
