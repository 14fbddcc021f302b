"""The `rrf` and `linear` retrievers of Elasticsearch 8.19, which the core distribution lacks.

The children run on the real server. The fused scores then go back to it as a constant-score query, so
that it breaks ties (by Lucene's document number), fetches fields and applies `filter_path` itself.
"""

import json
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tests.support.fusion_rules import (
    DEFAULT_SIZE,
    DEFAULT_WINDOW,
    Refusal,
    check_search,
    children_of,
    is_fusion,
)
from tests.support.proxy import Request


def native_fusion(licensed=True):
    """An intercept for `Proxy`. Unlicensed, it answers fused searches with the licence's 403."""

    def intercept(request, forward):
        target, _, endpoint = request.path.rpartition("/")
        if endpoint not in ("_search", "_msearch"):
            return forward(request)
        batched = endpoint == "_msearch"
        lines = request.lines if batched else [request.params, request.json]
        searches = {
            position: _Search(header, body, target, request, forward)
            for position, (header, body) in enumerate(zip(lines[::2], lines[1::2], strict=True))
            if is_fusion(body.get("retriever", {}))
        }
        if not searches:
            return forward(request)
        try:
            for search in searches.values():
                check_search(search.body, search.header, licensed)
        except Refusal as refusal:
            return refusal.response

        for position, search in searches.items():
            lines[2 * position + 1] = search.plain_body()
        body = "".join(json.dumps(line) + "\n" for line in (lines if batched else lines[1:]))
        response = forward(replace(request, body=body.encode()))
        replies = response.json.get("responses", []) if batched else [response.json]
        if len(replies) == len(lines) // 2:  # Else `filter_path` has dropped some.
            for position, search in searches.items():
                search.amend(replies[position])
        return response

    return intercept


class _ChildFailed(Exception):
    pass


class _Search:
    def __init__(self, header, body, target, request, forward):
        self.header, self.body = header, body
        index = header.get("index", target.strip("/") or "_all")
        self._path = f"/{index if isinstance(index, str) else ','.join(index)}/_search"
        self._headers = {**request.headers, "accept": "application/json", "content-type": "application/json"}
        self._forward = forward
        self._matches = []
        self._failed_child = None

    def plain_body(self):
        """A search that the core distribution can run, with the same hits or the same failure."""
        if unsupported := self.body.keys() & {"aggs", "aggregations", "highlight", "explain", "collapse"}:
            raise NotImplementedError(f"The emulated retrievers do not support {unsupported}")
        ((kind, options),) = self.body["retriever"].items()
        try:
            fused = self._fuse(kind, options, [])
        except _ChildFailed:
            return {"retriever": self._failed_child}
        left = options.get("rank_window_size", DEFAULT_WINDOW) - self.body.get("from", 0)
        size = max(0, min(self.body.get("size", DEFAULT_SIZE), left))
        return {
            **self.body,
            "retriever": fused,
            "size": size,
            "from": self.body.get("from", 0) if size else 0,
        }

    def amend(self, reply):
        """Put right what the plain search cannot show: the wrapped error and the count of all matches."""
        if self._failed_child and "reason" in reply.get("error", {}):
            (kind,), (child,) = self.body["retriever"], self._failed_child
            reason = f"[{kind}] search failed - retrievers '[{child}]' returned errors."
            cause = {"type": "status_exception", "reason": reason}
            reply["error"] = {"root_cause": [cause], **cause, "suppressed": [reply["error"]]}
        elif "total" in reply.get("hits", {}):
            union = self._run({"size": 0, "query": {"bool": {"should": self._matches}}})
            reply["hits"]["total"] = union.json["hits"]["total"]

    def _fuse(self, kind, options, filters):
        """A `standard` retriever that gives each document its fused score."""
        filters = filters + _filters(options)
        window = options.get("rank_window_size", DEFAULT_WINDOW)
        fused = defaultdict(np.float32)
        for entry, child in zip(options["retrievers"], children_of(kind, options), strict=True):
            hits = self._hits(child, filters, window)
            if kind == "rrf":
                ranks = np.arange(1, len(hits) + 1, dtype=np.float32)
                shares = 1 / (options.get("rank_constant", 60) + ranks)
            else:
                scores = np.array([hit["_score"] for hit in hits], dtype=np.float32)
                shares = entry.get("weight", 1) * _normalise(scores, entry.get("normalizer", "none"))
            for hit, share in zip(hits, shares, strict=True):
                fused[hit["_id"]] += share
        clauses = [
            {"constant_score": {"filter": {"ids": {"values": [key]}}, "boost": float(score)}}
            for key, score in fused.items()
            if score >= options.get("min_score", 0)
        ]
        return {"standard": {"query": {"bool": {"should": clauses}} if clauses else {"match_none": {}}}}

    def _hits(self, child, filters, window):
        ((kind, options),) = child.items()
        if is_fusion(child):
            child = self._fuse(kind, options, filters)
        elif filters:
            child = {kind: {**options, "filter": filters + _filters(options)}}
        response = self._run({"retriever": child, "size": window, "_source": False})
        if response.status != 200:
            self._failed_child = child
            raise _ChildFailed
        hits = response.json["hits"]["hits"]
        if kind == "standard":
            query = options.get("query", {"match_all": {}})
            self._matches.append({"bool": {"must": query, "filter": _filters(child[kind])}})
        else:
            self._matches.append({"ids": {"values": [hit["_id"] for hit in hits]}})
        return hits

    def _run(self, body):
        return self._forward(Request("POST", self._path, json.dumps(body).encode(), headers=self._headers))


def _filters(options):
    filters = options.get("filter", [])
    return filters if isinstance(filters, list) else [filters]


def _normalise(scores, normalizer):
    if normalizer == "minmax" and scores.size:
        spread = scores.max() - scores.min()
        return (scores - scores.min()) / spread if spread >= 1e-6 else np.ones_like(scores)
    if normalizer == "l2_norm" and scores.any():
        return scores / np.linalg.norm(scores)
    return scores
