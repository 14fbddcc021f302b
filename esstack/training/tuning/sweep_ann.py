"""Approximate vector search against exact search: recall, latency, memory and build time."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
from matplotlib.figure import Figure

from esstack.core.errors import ServerError, UsageError
from esstack.core.outputs import OutputFolder
from esstack.core.progress import log, progress
from esstack.core.settings.sections import VectorIndex
from esstack.evaluation.report.charts import Point, curves
from esstack.index.building.scratch import require_managed, scratch_name
from esstack.index.builds import count_documents, create_index, write_alias
from esstack.index.bulk import write_documents
from esstack.index.errors import RefusedError
from esstack.index.managed_index import ManagedIndex
from esstack.index.mappings import vector_options
from esstack.index.reading import multi_search, scan
from esstack.index.requests import knn_search
from esstack.models.encoder import unit_length
from esstack.models.info import Floats
from esstack.ranking.builder import PipelineBuilder
from esstack.training.tuning.sweep import SWEEP_FILES, Row, Sweep

QUERIES = 50
PAGE = 1000
BUCKETS = 100  # The narrow filter keeps one of them.
REWRITTEN_EVERY = 3
SCENARIOS = {"fresh": "Fresh index", "filtered": "Filter that keeps 1%", "updated": "After rewriting a third"}
# Page cache that a vector needs, as (bytes a dimension, bytes more), from Elastic's sizing guide.
VECTOR_BYTES = {"int8": (1, 4), "int4": (0.5, 4), "bbq": (1 / 8, 14)}


@dataclass(frozen=True)
class Grid:
    types: Sequence[str]
    num_candidates: Sequence[int]
    oversample: Sequence[float]
    m: Sequence[int]
    top: int
    limit: int

    def builds(self, usual_m: int) -> list[tuple[str, int | None]]:
        known = get_args(VectorIndex)
        if unknown := [name for name in self.types if name not in known]:
            raise UsageError(f"'{unknown[0]}' is no vector index type. There are: {', '.join(known)}.")
        degrees = dict.fromkeys(self.types or ["int8_hnsw"], sorted({usual_m, *self.m}))
        return [
            (name, m)
            for name in self.types or known
            for m in (degrees.get(name, [usual_m]) if name.endswith("hnsw") else [None])
        ]

    def searches(self, index_type: str) -> list[tuple[int, float | None]]:
        """A flat index looks at every vector, and a float one has nothing to rescore."""
        asked = self.num_candidates or [self.top * n for n in (1, 2, 5, 10, 40)]
        counts = sorted({max(count, self.top) for count in asked})
        factors = [None, *(self.oversample if "_" in index_type else ())]
        return [
            (count, factor)
            for factor in factors
            for count in (counts[:1] if index_type.endswith("flat") else counts)
        ]


class AnnBenchmark:
    """The index's vectors, a set of queries, and their true nearest neighbours."""

    def __init__(self, index: ManagedIndex, queries: Floats, grid: Grid, scratch: str) -> None:
        self._client, self._queries, self._grid, self._scratch = index.client, queries, grid, scratch
        self._similarity = index.recipe.embedding.similarity
        self.vectors = _read_vectors(index, grid.limit)
        self._exact = (
            queries @ (unit_length(self.vectors) if self._similarity == "cosine" else self.vectors).T
        )

    def measure(self, index_type: str, m: int | None) -> Iterator[Row]:
        size, dimensions = self.vectors.shape
        started = time.perf_counter()
        self._create(vector_options(index_type, m or 0))
        self._load(range(size))
        seconds = round(time.perf_counter() - started, 1)
        each, more = VECTOR_BYTES.get(index_type.split("_")[0], (4, 0))
        memory = (
            None
            if index_type == "bbq_disk"
            else round(size * (dimensions * each + more + 4 * (m or 0)) / 2**20, 1)
        )
        for scenario in SCENARIOS:
            if scenario == "updated":
                self._load(range(0, size, REWRITTEN_EVERY))
            searches = self._grid.searches(index_type)
            self._search(*searches[-1], narrow=scenario == "filtered")  # Warms the caches.
            for count, factor in searches:
                recall, latency = self._search(count, factor, narrow=scenario == "filtered")
                yield {
                    "index_type": index_type, "scenario": scenario, "m": m, "num_candidates": count,
                    "oversample": factor, "recall": recall, "latency_ms": latency, "memory_mb": memory,
                    "build_seconds": seconds,
                }  # fmt: skip

    def _create(self, options: dict[str, Any]) -> None:
        vector = {"type": "dense_vector", "dims": self.vectors.shape[1], "similarity": self._similarity}
        properties = {
            "row": {"type": "long"},
            "bucket": {"type": "keyword"},
            "vector": vector | {"index_options": options},
        }
        self._client.indices.delete(index=self._scratch, ignore_unavailable=True)
        settings = {"number_of_shards": 1, "number_of_replicas": 0, "refresh_interval": -1}
        create_index(
            self._client, self._scratch, {"settings": settings, "mappings": {"properties": properties}}
        )

        # Newer servers rescore some types unless told not to.
        self._rescores = "rescore_vector" in str(self._client.indices.get_mapping(index=self._scratch))

    def _load(self, rows: range) -> None:
        for start in range(0, len(rows), PAGE):
            page = {
                str(n): {"row": n, "bucket": n % BUCKETS, "vector": self.vectors[n]}
                for n in rows[start : start + PAGE]
            }
            write_documents(self._client, write_alias(self._scratch), page)
        if count_documents(self._client, self._scratch) != len(self.vectors):
            raise ServerError("Elasticsearch rejected some vectors of a scratch index.")

    def _search(self, num_candidates: int, oversample: float | None, *, narrow: bool) -> tuple[float, float]:
        filters = [{"term": {"bucket": 0}}] if narrow else []
        top, recalls, times = self._grid.top, [], []
        for query, exact in zip(self._queries, self._exact, strict=True):
            body = knn_search(
                "vector", query, filters, k=top, num_candidates=num_candidates, oversample=oversample
            )
            if self._rescores and not oversample:
                body["knn"]["rescore_vector"] = {"oversample": 0}
            body |= {"size": top, "stored_fields": "_none_", "docvalue_fields": ["row"]}
            started = time.perf_counter()
            (hits,) = multi_search(self._client, [("a search of the sweep", {"index": self._scratch}, body)])
            times.append(1000 * (time.perf_counter() - started))
            # By score rather than by id, so that an equally near vector counts.
            best = np.sort(exact[::BUCKETS] if narrow else exact)[-top:]
            recalls.append(sum(exact[hit["fields"]["row"][0]] >= best[0] - 1e-6 for hit in hits) / len(best))
        return round(float(np.mean(recalls)), 4), round(statistics.median(times), 2)


def sweep_ann(builder: PipelineBuilder, grid: Grid, out: Path | None) -> Sweep:
    index, settings, dense = require_managed(builder.index), builder.settings, builder.dense()
    assert dense
    builds = grid.builds(index.recipe.hnsw_m)
    folder = out and OutputFolder.checked(out, "sweep ann", SWEEP_FILES, settings.files)
    rows: list[Row] = []
    notes = []
    with scratch_name(index.client, settings.home) as scratch:
        queries = dense.query_vectors(_query_texts(index))
        bench = AnnBenchmark(index, queries, grid, scratch)
        with progress("Building and searching scratch indices", len(builds)) as advance:
            for index_type, m in builds:
                try:
                    rows += list(bench.measure(index_type, m))
                except RefusedError as refusal:
                    if refusal.status != 400 and "license" not in refusal.reason:
                        raise
                    notes.append(f"{index_type} cannot be measured on this server: {refusal.reason[:150]}.")
                    log.info("%s", notes[-1])
                advance(1)
    if not rows:
        raise ServerError(" ".join(notes))
    protocol = {
        "vectors": len(bench.vectors),
        "dimensions": bench.vectors.shape[1],
        "queries": len(queries),
        "top": grid.top,
    }
    notes.append(
        "Recall of the exact top {top} for {queries} queries over {vectors:,} vectors of {dimensions} dimensions. "
        "Memory is the page cache that Elastic's sizing formula gives.".format(**protocol)
    )
    sweep = Sweep(rows, protocol, notes)
    if folder:
        with folder.writing() as new:
            sweep.save(new, folder.path, _chart(rows, grid))
    return sweep


def _chart(rows: Sequence[Row], grid: Grid) -> Figure:
    """The table has every row; the chart shows each type as it should be run, which is with rescoring."""
    panels: dict[str, dict[str, list[Point]]] = {title: {} for title in SCENARIOS.values()}
    for row in rows:
        index_type, m, oversample = row["index_type"], row["m"], row["oversample"]
        if oversample == grid.searches(index_type)[-1][1]:
            name = index_type + (f", m {m}" if m else "") + (f", {oversample:g}x" if oversample else "")
            lines = panels[SCENARIOS[row["scenario"]]]
            lines.setdefault(name, []).append((row["latency_ms"], row["recall"], ""))
    return curves(panels, "Median ms, as num_candidates grows", f"Recall@{grid.top}")


def _query_texts(index: ManagedIndex) -> list[str]:
    """Real queries if any are stored, else the first words of titles."""
    stored = index.stored_judgments()
    titles = (" ".join(product.text().split()[:4]) for product in islice(index.products(), 0, 20 * QUERIES))
    texts = list(dict.fromkeys([query.text for query in stored.queries] if stored else titles))
    return texts[:: max(1, len(texts) // QUERIES)][:QUERIES]


def _read_vectors(index: ManagedIndex, limit: int) -> Floats:
    vectors = np.empty((min(limit, index.count()), index.recipe.embedding.dimensions), np.float32)
    with progress("Reading vectors", len(vectors)) as advance:
        for row, hit in zip(vectors, scan(index.client, index.target, source=["vector"]), strict=False):
            row[:] = hit["_source"]["vector"]
            advance(1)
    return vectors
