"""The most int8 arithmetic that this processor does: one large matrix product on every core."""

import importlib.util
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from esstack.models.compiled.compiler import INT8_GRAPHS
from esstack.models.compiled.engines import ENGINES, openvino_form, usable_cores
from esstack.models.compiled.graph import INPUT, Network
from esstack.models.compiled.quantize import Spread

ROWS, WIDTH, REPEATS = 1024, 2048, 12


def int8_peak():
    """Operations a second, from whichever runtime does best."""
    return max(_measure(engine) for engine in ENGINES if importlib.util.find_spec(engine))


def _measure(engine):
    random, ones = np.random.default_rng(0), np.ones(WIDTH, np.float32)
    network = Network({"embeddings.LayerNorm.weight": ones}, 0, 1, 0, "mean")
    graph = INT8_GRAPHS[engine](network, {INPUT: Spread(-4 * ones, 4 * ones, 0 * ones)}, weight_bits=8)
    (product,) = graph.linears(INPUT, (random.standard_normal((WIDTH, WIDTH), np.float32), ones))
    form = graph.finish(product).SerializeToString()
    cores, values = usable_cores(), random.standard_normal((1, ROWS, WIDTH), np.float32)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        path = Path(folder, "graph")
        path.write_bytes(openvino_form(form) if engine == "openvino" else form)
        run = ENGINES[engine](path, cores)
        times = []
        for _ in range(5):
            started = time.perf_counter()
            list(pool.map(run, [(values, np.zeros((1, 1, 1, ROWS), np.float32))] * (cores * REPEATS)))
            times.append(time.perf_counter() - started)
    return 2 * ROWS * WIDTH**2 * cores * REPEATS / min(times)
