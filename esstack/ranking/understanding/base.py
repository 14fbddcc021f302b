"""A rewriter that takes one request at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from esstack.core.records import Request, Rewrite

MAX_WORDS = 50
"""Beyond this a query is a pasted text, in which spelling, codes and names are not looked up."""


class EachRewriter(ABC):
    name: str

    @abstractmethod
    def understand(self, request: Request) -> Request: ...

    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        return [self.understand(r) if len(r.text.split()) <= MAX_WORDS else r for r in requests]

    def changed(self, request: Request, note: str, **changes: Any) -> Request:
        return request.rewritten(Rewrite(self.name, note), **changes)
