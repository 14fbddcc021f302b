"""A search as it was asked for, and what the rewriters found out about it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from esstack.core.errors import UsageError

T = TypeVar("T")
MAX_QUERY_CHARACTERS = 10_000
MAX_HISTORY = 100


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens that a language model read and wrote. A cached reply keeps the counts of the original call."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """At the user's prices, if there are any."""

    def cost_per_1000(self, queries: int) -> float | None:
        return None if self.cost is None else 1000 * self.cost / queries

    def __add__(self, other: Usage) -> Usage:
        cost = other.cost if self.cost is None else self.cost + (other.cost or 0)
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, cost)


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What one rewriter did to a request, or why it could not."""

    name: str
    note: str = ""
    """For the person who searched. Empty if nothing changed."""
    fallback: str | None = None
    usage: Usage = Usage()
    cached_ms: float = 0.0
    """What an answer from a cache took the first time."""


@dataclass(frozen=True, slots=True)
class Request:
    """One search. `candidates` limits it to those products and ranks every one of them."""

    text: str
    locale: str = ""
    candidates: tuple[str, ...] | None = None
    filters: tuple[str, ...] = ()
    """Such as `price<500`. All must hold, except that several `=` on one field mean any of those values."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Values for the placeholders of a query template."""
    scope: tuple[str, ...] = ()
    """Filters that hold besides, and that `filters` cannot widen."""
    deadline: float | None = None
    """On `time.monotonic`'s clock. A service's rerankers give up then."""
    history: tuple[str, ...] = ()
    """The products that this user looked at last, oldest first."""
    verbatim: bool = False
    """Search for it as it stands: no rewriter runs."""

    typed: str = ""
    """The text before it was rewritten."""
    rewrites: tuple[Rewrite, ...] = ()
    annotations: tuple[object, ...] = ()
    """What rewriters tell later stages, which look it up by its type."""

    @classmethod
    def checked(
        cls,
        text: str,
        *,
        filters: Sequence[str] = (),
        locale: str = "",
        parameters: Mapping[str, Any] | None = None,
        verbatim: bool = False,
        history: Sequence[str] = (),
    ) -> Request:
        if isinstance(history, str) or len(history) > MAX_HISTORY:
            raise UsageError(f"history is a list of at most {MAX_HISTORY} product ids.")
        filters, history = as_tuple(filters), tuple(map(str, history))
        return cls(text, locale, None, filters, parameters or {}, history=history, verbatim=verbatim)

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def unfiltered(self) -> Request:
        return replace(self, candidates=None, filters=(), scope=())

    def rewritten(self, rewrite: Rewrite, *annotations: object, **changes: Any) -> Request:
        rewrites, annotations = (*self.rewrites, rewrite), (*self.annotations, *annotations)
        return replace(
            self, typed=self.typed or self.text, rewrites=rewrites, annotations=annotations, **changes
        )

    def find_all(self, kind: type[T]) -> list[T]:
        return [annotation for annotation in self.annotations if isinstance(annotation, kind)]

    def find(self, kind: type[T]) -> T | None:
        return next(iter(self.find_all(kind)), None)

    def without(self, *kinds: type) -> Request:
        return replace(self, annotations=tuple(a for a in self.annotations if not isinstance(a, kinds)))


def check_query(text: str) -> None:
    if not text.strip():
        raise UsageError("The query is empty.")
    if len(text) > MAX_QUERY_CHARACTERS:
        raise UsageError(f"The query has {len(text):,} characters; the limit is {MAX_QUERY_CHARACTERS:,}.")
    try:
        text.encode()
    except UnicodeError:
        raise UsageError("The query is not valid Unicode. Check the terminal's encoding.") from None


def as_tuple(texts: str | Iterable[str]) -> tuple[str, ...]:
    """One text stands for a list of one, not for its letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)
