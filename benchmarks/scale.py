"""Ingest time, memory and search latency as the catalogue grows. It leaves the indices `generated-N`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import empty_vector_cache, local_stack, median_ms, parser, print_table
from benchmarks.generated import generate
from esstack import Request

STAGES = ("bm25", "dense", "hybrid", "cross_encoder")


def measure(stack, data, size):
    name = f"generated-{size}"
    with tempfile.TemporaryDirectory() as scratch:
        source = generate(data / "esci", Path(scratch), size)
        empty_vector_cache(stack)
        started = time.perf_counter()
        ingest = subprocess.Popen(
            [sys.executable, "-m", "esstack", "ingest", source, "--index", name, "--force"]
        )
        _, status, usage = os.wait4(ingest.pid, 0)
        elapsed = time.perf_counter() - started
    if status:
        sys.exit("The ingest failed.")
    pipeline = stack.pipeline(name)
    index = pipeline.index.build.index
    while stack.client.indices.stats(index=index)["_all"]["total"]["merges"]["current"]:
        time.sleep(1)
    settled = time.perf_counter() - started
    requests = [Request(query.text) for query in stack.judgments(name).queries]
    for request in requests:
        pipeline.run([request], "hybrid")
    latencies = [median_ms(lambda r, stage=stage: pipeline.run([r], stage), requests) for stage in STAGES]
    stored = stack.client.indices.stats(index=index)["_all"]["primaries"]["store"]["size_in_bytes"]
    figures = elapsed, size / elapsed, settled, usage.ru_maxrss / 1024, stored / 2**20
    return [
        f"{size:,}",
        pipeline.index.recipe.vector_index,
        *(f"{x:,.0f}" for x in figures),
        *(f"{ms:.1f}" for ms in latencies),
    ]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="+", default=[12_000, 120_000, 1_200_000])
    arguments = options.parse_args()
    with local_stack(device="cpu") as stack:
        stack.ingest("sample", index="demo")  # Compiles the model, which happens once per machine.
        header = ["Products", "Vectors", "Ingest s", "A second", "Merged s", "Peak MiB", "Index MiB"]
        rows = [[*header, *(f"{stage} ms" for stage in STAGES)]]
        for size in arguments.sizes:
            rows.append(measure(stack, arguments.data, size))
            print_table("Generated catalogues", rows, 2)
