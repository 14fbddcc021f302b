"""Keeps what stages gave, for whoever runs the same queries through many like pipelines."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Input = TypeVar("Input", bound=Hashable)
Output = TypeVar("Output")
MOST_KEYS = 32


class StageCache(dict[Hashable, dict[Any, Any]]):
    """Outputs by a stage's key, then by input. The key that has gone unused longest is dropped first."""


_active: ContextVar[StageCache | None] = ContextVar("stage_cache", default=None)


@contextmanager
def using(cache: StageCache | None) -> Iterator[None]:
    token = _active.set(cache)
    try:
        yield
    finally:
        _active.reset(token)


def outputs_of(key: Hashable) -> dict[Any, Any]:
    """To look up and add to. Without a cache in use, it is empty and thrown away."""
    if (cache := _active.get()) is None:
        return {}
    outputs = cache[key] = cache.pop(key, {})
    if len(cache) > MOST_KEYS:
        del cache[next(iter(cache))]
    return outputs


def cached(
    key: Hashable, inputs: Sequence[Input], compute: Callable[[list[Input]], Sequence[Output]]
) -> list[Output]:
    outputs = outputs_of(key)
    if new := [one for one in dict.fromkeys(inputs) if one not in outputs]:
        outputs.update(zip(new, compute(new), strict=True))
    return [outputs[one] for one in inputs]
