"""Runs a compiled model: one batch a core."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from esstack.models.compiled.engines import Engine
from esstack.models.compiled.inputs import Inputs
from esstack.models.info import Floats, ModelInfo

BATCH_TOKENS = 768  # Enough to reuse each weight well, few enough to stay in the core's own cache.
SMALLEST_SPLIT_TOKENS = 48


class CompiledModel:
    def __init__(self, info: ModelInfo, inputs: Inputs, engine: Engine, threads: int, pads: bool) -> None:
        """`pads` is for a runtime that gives the very same answer with padding as without."""
        self.info, self._pads = info, pads
        self._inputs, self._engine, self._threads = inputs, engine, threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="esstack-model")

    def run(self, texts: Sequence[str], tokens: int, query: str | None = None, prompt: str = "") -> Floats:
        limit = min(tokens + self.added_tokens(prompt), self.info.max_tokens)
        rows = self._inputs.rows([prompt + text for text in texts], limit, query)
        output = np.empty((len(rows), self.info.dimensions), np.float32)

        def run_batch(batch: list[int]) -> None:
            output[batch] = self._engine(self._inputs.embed([rows[i] for i in batch]))

        batches = plan_batches([len(row.ids) for row in rows], self._threads, pads=self._pads)
        list(map(run_batch, batches) if len(batches) == 1 else self._pool.map(run_batch, batches))
        return output

    def added_tokens(self, prompt: str = "") -> int:
        return self._inputs.prompt_tokens(prompt) if prompt else 0


def plan_batches(lengths: Sequence[int], threads: int, *, pads: bool) -> list[list[int]]:
    """Positions of rows of like length, longest first, in batches that give every core the same work.

    A small batch costs nearly as much as a full one, since it must read every weight too. So a little padding
    is cheaper than a batch for each length.
    """
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])

    def split(most_tokens: float) -> list[list[int]]:
        batches: list[list[int]] = []
        width = 0
        for position in order:
            if (
                not batches
                or (len(batches[-1]) + 1) * width > most_tokens
                or (lengths[position] < width and not pads)
            ):
                batches.append([])
                width = lengths[position]
            batches[-1].append(position)
        return batches

    total = sum(lengths)
    if total > threads * BATCH_TOKENS:
        return split(total / (threads * math.ceil(total / (threads * BATCH_TOKENS))) * 1.1)
    most_tokens = max(total / threads, SMALLEST_SPLIT_TOKENS)
    while len(batches := split(most_tokens)) > threads and pads:
        most_tokens *= 1.02
    return batches
