"""Data views and the dashboard, as the saved objects that Kibana's import takes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from esstack.evaluation.diagnosis import CAUSES
from esstack.evaluation.metrics import DEFAULT_METRICS, MAIN_METRIC
from esstack.index.requests import Json

# The formats written here; Kibana upgrades from them. An object with no version would be taken for 6.x's.
CORE_VERSION = "8.8.0"
TYPE_VERSIONS = {"index-pattern": "8.0.0", "search": "8.0.0", "lens": "8.9.0", "dashboard": "8.9.0"}
VIEW_REFERENCE = "kibanaSavedObjectMeta.searchSourceJSON.index"
LOSSES = [f"losses.{cause}" for cause in CAUSES]
LATENCIES = ["total_latency_ms.p50", "total_latency_ms.p95"]
FINAL = "final: true"
GRID_WIDTH = 48


@dataclass(frozen=True)
class Panel:
    title: str
    type: str
    view: str
    attributes: Json
    reference: str
    """The name under which the attributes look for their data view."""


def _bars(
    title: str, view: str, by: str, fields: Sequence[str], series: str = "bar", where: str = ""
) -> Panel:
    """A Lens chart of the means of `fields`."""
    order = {"size": 20, "orderBy": {"type": "alphabetical"}, "orderDirection": "asc", "otherBucket": True}
    mean = {"format": {"id": "number", "params": {"decimals": 3}}}
    means = {f"y{number}": _column(field, "average", mean) for number, field in enumerate(fields)}
    columns = {"x": _column(by, "terms", order), **means}
    layer = {
        "layerId": "bars",
        "layerType": "data",
        "seriesType": series,
        "xAccessor": "x",
        "accessors": [*means],
    }
    legend = {"isVisible": True, "position": "bottom"}
    state = {
        "datasourceStates": {
            "formBased": {"layers": {"bars": {"columns": columns, "columnOrder": [*columns]}}}
        },
        "visualization": {
            "layers": [layer],
            "preferredSeriesType": series,
            "legend": legend,
            "valueLabels": "show",
        },
        **_search(where, filters=[]),
    }
    attributes = {"visualizationType": "lnsXY", "state": state}
    return Panel(title, "lens", view, attributes, "indexpattern-datasource-layer-bars")


def _column(field: str, operation: str, params: Json) -> Json:
    kind = {"dataType": "string", "scale": "ordinal", "isBucketed": True}
    if operation != "terms":
        kind = {"dataType": "number", "scale": "ratio", "isBucketed": False}
    return {
        "label": field,
        "customLabel": True,
        "sourceField": field,
        "operationType": operation,
        "params": params,
        **kind,
    }


def _table(title: str, view: str, columns: Sequence[str], sort: Sequence[str], where: str = "") -> Panel:
    """A saved Discover session, whose rows are as high as their text."""
    attributes = {"columns": columns, "sort": [[field, "asc"] for field in sort], "grid": {}, "rowHeight": -1}
    return Panel(
        title, "search", view, attributes | _source(where, indexRefName=VIEW_REFERENCE), VIEW_REFERENCE
    )


def _search(where: str, **more: object) -> Json:
    return {"query": {"language": "kuery", "query": where}, **more}


def _source(where: str, **more: object) -> Json:
    return {"kibanaSavedObjectMeta": {"searchSourceJSON": json.dumps(_search(where, filter=[], **more))}}


def _rows() -> list[tuple[int, list[Panel]]]:
    """The dashboard from the top: the height and the panels of each row."""
    figures = ["step", *(f"metrics.{name}" for name in DEFAULT_METRICS), *LATENCIES, "fallback_rate"]
    worst = ["query", MAIN_METRIC, "change", *LOSSES, "top_hits"]
    every = ["query", "step", MAIN_METRIC, "top_hits"]
    charts = [
        _bars("nDCG@10 by stage", "queries", "step", [MAIN_METRIC]),
        _bars("Milliseconds up to each stage", "stages", "step", LATENCIES),
        _bars("Where nDCG@10 is lost, by tag", "queries", "tags", LOSSES, "bar_stacked", FINAL),
    ]
    return [
        (14, charts),
        (11, [_table("Stages", "stages", figures, ["step"])]),
        (24, [_table("Worst queries", "queries", worst, [MAIN_METRIC], f"{FINAL} and attainable > 0")]),
        (24, [_table("Each query at each stage", "queries", every, ["query_id", "step"])]),
    ]


def saved_objects(prefix: str, label: str, indices: Mapping[str, str], hidden: Sequence[str]) -> list[Json]:
    """A data view for each of `indices`, the panels, and last the dashboard. `hidden` are fields of products."""

    def saved(type: str, name: str, attributes: Json, references: Sequence[Json] = ()) -> Json:
        versions = {"coreMigrationVersion": CORE_VERSION, "typeMigrationVersion": TYPE_VERSIONS[type]}
        return {
            "type": type,
            "id": f"{prefix}-{name}",
            "attributes": attributes,
            "references": references,
            **versions,
        }

    def reference(name: str, type: str, target: str) -> Json:
        return {"name": name, "type": type, "id": f"{prefix}-{target}"}

    references: list[Json] = []
    objects, placed, y = [], [], 0
    for view, index in indices.items():
        filters = json.dumps([{"value": field} for field in hidden if view == "products"])
        attributes = {
            "title": index,
            "name": f"{label}: {view}",
            "allowNoIndex": True,
            "sourceFilters": filters,
        }
        objects.append(saved("index-pattern", view, attributes))
    for height, row in _rows():
        width = GRID_WIDTH // len(row)
        for column, panel in enumerate(row):
            id, source = f"p{len(references)}", reference(panel.reference, "index-pattern", panel.view)
            objects.append(
                saved(panel.type, id, {"title": f"{label}: {panel.title}", **panel.attributes}, [source])
            )
            references.append(reference(f"{id}:panel_{id}", panel.type, id))
            grid = {"x": column * width, "y": y, "w": width, "h": height, "i": id}
            link = {
                "type": panel.type,
                "panelIndex": id,
                "panelRefName": f"panel_{id}",
                "embeddableConfig": {},
            }
            placed.append({**link, "title": panel.title, "gridData": grid})
        y += height
    options = json.dumps({"useMargins": True, "hidePanelTitles": False})
    layout = {"panelsJSON": json.dumps(placed), "optionsJSON": options, "timeRestore": False}
    return [*objects, saved("dashboard", "dashboard", {"title": label, **layout, **_source("")}, references)]
