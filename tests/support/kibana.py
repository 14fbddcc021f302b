"""A strict stand-in for Kibana 8.19 and 9.x, after its published API and saved-object schemas.

What Kibana refuses is refused in its words. What it would store but could not draw is an assertion,
which fails the test when the mock closes.
"""

import json
import re
import uuid
from email import message_from_bytes, policy

from tests.support.proxy import Proxy, Response

NEWEST = {"index-pattern": "8.0.0", "search": "10.5.0", "lens": "8.9.0", "dashboard": "10.2.0"}  # In 8.19.
# By type: the attributes that it needs, and those that it allows besides.
SCHEMAS = {
    "index-pattern": (
        {"title": str},
        {
            "name": str,
            "timeFieldName": str,
            "sourceFilters": str,
            "fieldFormatMap": str,
            "allowNoIndex": bool,
        },
    ),
    "search": (
        {"title": str, "kibanaSavedObjectMeta": dict},
        {
            "description": str,
            "columns": list,
            "sort": list,
            "grid": dict,
            "rowHeight": int,
            "hideChart": bool,
        },
    ),
    "lens": ({"title": str, "visualizationType": str, "state": dict}, {"description": str}),
    "dashboard": (
        {"title": str, "kibanaSavedObjectMeta": dict, "panelsJSON": str},
        {"description": str, "optionsJSON": str, "timeRestore": bool},
    ),
}


def refusal(status, error, message=None):
    return Response(status, {"statusCode": status, "error": error, "message": message or error})


class MockKibana(Proxy):
    """`authorization` is the header that it demands. `faults` holds replies by the ending of a path."""

    def __init__(self, authorization=None, spaces=(), base_path="", tls=None):
        super().__init__("", lambda request, _: self._route(request))
        self.authorization, self.base_path, self.tls = authorization, base_path, tls
        self.spaces = {name: {} for name in ("default", *spaces)}  # Each holds its objects by (type, id).
        self.faults = {}

    def __enter__(self):
        super().__enter__()
        self.url += self.base_path
        if self.tls:
            self.url = self.url.replace("http:", "https:")
            accept = self._server.get_request

            def accept_with_tls():
                connection, peer = accept()
                return self.tls.wrap_socket(connection, server_side=True), peer

            self._server.get_request = accept_with_tls
        return self

    def _route(self, request):
        for ending, reply in self.faults.items():
            if request.path.endswith(ending):
                return reply
        route = re.fullmatch(rf"{self.base_path}(?:/s/([a-z0-9_-]+))?(/api/.*)", request.path)
        if not route:
            return refusal(404, "Not Found")
        known = self.authorization in (None, request.headers.get("authorization"))
        if not known and route[2] != "/api/status":  # That one answers anybody, in short.
            return refusal(401, "Unauthorized")
        if request.method != "GET" and "kbn-xsrf" not in request.headers:
            return refusal(400, "Bad Request", "Request must contain a kbn-xsrf header.")
        match request.method, route[2].split("/")[2:]:
            case "GET", ["status"]:
                return Response(200, {"status": {"overall": {"level": "available"}}})
            case "GET", ["spaces", "space", id] if id in self.spaces:
                return Response(200, {"id": id, "name": id, "disabledFeatures": []})
            case "POST", ["saved_objects", "_import"]:
                return self._import(request, route[1] or "default")
        return refusal(404, "Not Found")

    def _import(self, request, space):
        assert space in self.spaces, "Kibana would store these where nobody can see them"
        assert set(request.params) <= {"overwrite"}
        kind = request.headers.get("content-type", "")
        if not kind.startswith("multipart/form-data"):
            return refusal(415, "Unsupported Media Type")
        form = message_from_bytes(f"content-type: {kind}\r\n\r\n".encode() + request.body, policy=policy.HTTP)
        (part,) = form.iter_parts()
        if part.get_param("name", header="content-disposition") != "file":
            return refusal(400, "Bad Request", "[request body.file]: expected value of type [Stream]")
        if not part.get_filename().endswith(".ndjson"):
            return refusal(400, "Bad Request", "Invalid file extension")
        lines = [json.loads(line) for line in part.get_payload(decode=True).splitlines()]
        objects = {(line["type"], line["id"]): line for line in lines}
        if len(objects) < len(lines):
            return refusal(400, "Bad Request", "Non-unique import objects detected")
        stored, errors = self.spaces[space], []
        for (type, id), saved in objects.items():
            known = objects.keys() | stored.keys()
            if type not in SCHEMAS:
                errors.append({"type": type, "id": id, "error": {"type": "unsupported_type"}})
            elif any((link["type"], link["id"]) not in known for link in saved["references"]):
                errors.append({"type": type, "id": id, "error": {"type": "missing_references"}})
            elif (type, id) in stored and request.params.get("overwrite") != "true":
                errors.append({"type": type, "id": id, "error": {"type": "conflict"}})
            else:
                check_object(saved)
        if errors:
            return Response(200, {"success": False, "successCount": 0, "warnings": [], "errors": errors})
        results = []
        for (type, id), saved in objects.items():
            taken = any((type, id) in other for other in self.spaces.values() if other is not stored)
            moved = {"destinationId": str(uuid.uuid4())} if taken else {}
            stored[type, moved.get("destinationId", id)] = saved
            results.append({"type": type, "id": id, "meta": {"title": saved["attributes"]["title"]}, **moved})
        return Response(200, {"success": True, "successCount": len(results), "successResults": results})


def check_object(saved):
    def version(text):
        return tuple(map(int, text.split(".")))

    type, attributes = saved["type"], saved["attributes"]
    assert saved["coreMigrationVersion"] == "8.8.0"
    assert (8, 0, 0) <= version(saved["typeMigrationVersion"]) <= version(NEWEST[type])
    needed, optional = SCHEMAS[type]
    assert needed.keys() <= attributes.keys()
    for name, value in attributes.items():
        assert isinstance(value, (needed | optional)[name]), name
    links = {link["name"]: link["type"] for link in saved["references"]}
    if type == "index-pattern":
        assert all(entry["value"] for entry in json.loads(attributes.get("sourceFilters", "[]")))
    elif type == "search":
        source = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])
        assert links[source["indexRefName"]] == "index-pattern"
        assert all(direction in ("asc", "desc") for _, direction in attributes["sort"])
    elif type == "lens":
        assert version(saved["typeMigrationVersion"]) >= (8, 6, 0), "older ones have no `formBased`"
        check_chart(attributes["state"], links)
    else:
        check_layout(json.loads(attributes["panelsJSON"]), links)


def check_chart(state, links):
    assert {"query", "filters"} <= state.keys()
    for drawn in state["visualization"]["layers"]:
        layer = state["datasourceStates"]["formBased"]["layers"][drawn["layerId"]]
        assert links[f"indexpattern-datasource-layer-{drawn['layerId']}"] == "index-pattern"
        assert layer["columnOrder"] == [drawn["xAccessor"], *drawn["accessors"]]
        for id in layer["columnOrder"]:
            column = layer["columns"][id]
            assert column["isBucketed"] == (id == drawn["xAccessor"]) == (column["operationType"] == "terms")


def check_layout(panels, links):
    taken = set()
    for panel in panels:
        grid = panel["gridData"]
        assert grid["i"] == panel["panelIndex"]
        assert links[f"{panel['panelIndex']}:{panel['panelRefName']}"] == panel["type"]
        cells = {(grid["x"] + x, grid["y"] + y) for x in range(grid["w"]) for y in range(grid["h"])}
        assert grid["x"] + grid["w"] <= 48
        assert not cells & taken
        taken |= cells
