"""A back end with the reply cache in front of it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Generic, TypeVar

from esstack.files import fingerprint
from esstack.models.llm.cache import ReplyCache
from esstack.models.llm.contracts import Prompt
from esstack.models.llm.registry import open_backend
from esstack.records import Usage
from esstack.settings import Settings

T = TypeVar("T")

MALFORMED = "malformed reply"


@dataclass(frozen=True)
class Answer(Generic[T]):
    """Holds either a `value` or a `failure`."""

    value: T | None
    usage: Usage
    failure: str | None = None
    cached: bool = False
    latency_ms: float = 0.0


class Llm:
    def __init__(self, spec: str, settings: Settings) -> None:
        self._spec, self._reuses = spec, settings.llm_cache
        self._backend = open_backend(spec, settings)
        self._cache = ReplyCache(settings.home)

    def fits(self, prompt: Prompt) -> bool:
        return self._backend.fits(prompt)

    def ask(self, prompt: Prompt, parse: Callable[[str], T | None]) -> Answer[T]:
        """`parse` returns None for a reply that it rejects. Only the replies that it accepts are cached."""
        key = fingerprint([self._spec, dict(self._backend.identity), asdict(prompt)])
        if self._reuses and (known := self._cache.get(key)) and (value := parse(known.text)) is not None:
            return Answer(value, known.usage, cached=True, latency_ms=known.latency_ms)
        started = time.perf_counter()
        reply = self._backend.complete(prompt)
        if reply.failure or (value := parse(reply.text)) is None:
            return Answer(None, reply.usage, reply.failure or MALFORMED)
        self._cache.put(key, replace(reply, latency_ms=(time.perf_counter() - started) * 1000))
        return Answer(value, reply.usage)
