"""Runs a compiled model: batches of one length, one batch a core."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from esstack.models.compiled.engines import Engine
from esstack.models.compiled.inputs import Inputs, Row
from esstack.models.info import Floats, ModelInfo

BATCH_TOKENS = 768  # Enough to reuse each weight well, few enough to stay in the core's own cache.
SMALLEST_SPLIT_TOKENS = 48


class CompiledModel:
    def __init__(self, info: ModelInfo, inputs: Inputs, engine: Engine, threads: int) -> None:
        self.info = info
        self._inputs, self._engine, self._threads = inputs, engine, threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="esstack-model")

    def run(self, texts: Sequence[str], tokens: int, query: str | None = None) -> Floats:
        rows = self._inputs.rows(texts, min(tokens, self.info.max_tokens), query)
        output = np.empty((len(rows), self.info.dimensions), np.float32)

        def run_batch(batch: list[int]) -> None:
            output[batch] = self._engine(self._inputs.embed([rows[i] for i in batch]))

        batches = sorted(plan_batches(rows, self._threads), key=lambda b: -len(b) * len(rows[b[0]].ids))
        list(map(run_batch, batches) if len(batches) == 1 else self._pool.map(run_batch, batches))
        return output


def plan_batches(rows: Sequence[Row], threads: int) -> Iterator[list[int]]:
    """Positions of rows of equal length, in batches that give every core the same work."""
    by_length = defaultdict(list)
    for position, row in enumerate(rows):
        by_length[len(row.ids)].append(position)
    total = sum(len(row.ids) for row in rows)
    rounds = max(1, math.ceil(total / (threads * BATCH_TOKENS)))
    target = max(total / (threads * rounds), SMALLEST_SPLIT_TOKENS)
    for length, positions in by_length.items():
        count = min(len(positions), math.ceil(len(positions) * length / target - 1e-9))
        bounds = [len(positions) * part // count for part in range(count + 1)]
        yield from (positions[start:stop] for start, stop in pairwise(bounds))
