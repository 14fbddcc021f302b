"""Intercepts for `Proxy` that make the local server act as other kinds of Elasticsearch do."""

import json
from dataclasses import replace

from esstack.core.languages import LANGUAGE_NAMES
from tests.support.proxy import Response

SERVERLESS_SETTINGS = {"mapping.total_fields.limit", "analysis", "similarity", "refresh_interval"}
SERVERLESS_SHARDS = 3


def _creates_an_index(request):
    return request.method == "PUT" and "/_" not in request.path


def language_analyzers(request, forward):
    """They drop the real ones' stop words, but stem nothing."""
    body = request.json if _creates_an_index(request) or request.path == "/_analyze" else None
    if body is None:
        return forward(request)
    if body.get("analyzer") in LANGUAGE_NAMES.values():
        body["analyzer"] = "standard"
    for analyzer in body.get("settings", {}).get("analysis", {}).get("analyzer", {}).values():
        if analyzer["type"] in LANGUAGE_NAMES.values():
            analyzer.setdefault("stopwords", f"_{analyzer['type']}_")
            analyzer["type"] = "standard"
    return forward(replace(request, body=json.dumps(body).encode()))


def serverless(request, forward):
    if request.path.startswith(("/_cluster", "/_nodes")) or request.path.endswith(("/_close", "/_open")):
        reason = (
            f"Request for uri [{request.path}] exists but is not available when running in serverless mode"
        )
        return Response.error(410, "api_not_available_exception", reason)
    if _creates_an_index(request) and (refused := request.json["settings"].keys() - SERVERLESS_SETTINGS):
        names = ",".join(f"index.{name}" for name in sorted(refused))
        reason = f"Settings [{names}] are not available when running in serverless mode"
        return Response.error(400, "illegal_argument_exception", reason)
    if _creates_an_index(request):
        body = request.json
        body["settings"]["number_of_shards"] = SERVERLESS_SHARDS
        request = replace(request, body=json.dumps(body).encode())
    return forward(request)
