"""A rewriter that takes one request at a time."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from esstack.core import Request, Rewrite
from esstack.ranking.contracts import Rewriter

MAX_WORDS = 50
"""Beyond this a query is a pasted text, in which spelling, codes and names are not looked up."""


class QueryRewriter(Rewriter):
    def __init__(self, *parameters: object) -> None:
        self._parameters = parameters

    @cached_property
    def key(self) -> Hashable:
        return self.name, repr(self._parameters)

    @abstractmethod
    def understand(self, request: Request) -> Request: ...

    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        return [self.understand(r) if len(r.text.split()) <= MAX_WORDS else r for r in requests]

    def changed(self, request: Request, note: str, *annotations: object, **changes: Any) -> Request:
        return request.rewritten(Rewrite(self.name, note), *annotations, **changes)
