"""The three kinds of stage, and all that a pipeline asks of them. Each takes a batch of requests."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from esstack.core import Ranking, Request
from esstack.models.info import ModelInfo

BASELINE = "baseline"
"""The name of the retriever that is the user's present query."""


class Stage:
    name: str
    paid: bool = False
    """It costs money, so it never runs only to warm up or to be timed again."""
    model_name: str | None = None
    """A name on the hub, or a folder."""

    @cached_property
    def key(self) -> Hashable:
        """Stages with equal keys give equal outputs, and share them in a cache."""
        return object()

    def model_info(self) -> ModelInfo | None:
        """For the record of a result."""
        return None

    def warm_up(self) -> None:
        """Load what would load on first use."""


class Rewriter(Stage, ABC):
    @abstractmethod
    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        """`evaluate` measures the changes that are made by `request.rewritten`, with a note."""


class Retriever(Stage, ABC):
    @abstractmethod
    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]: ...

    def audit(self, requests: Sequence[Request]) -> dict[str, str]:
        """What a result's protocol should say of how these requests were retrieved."""
        return {}


class Reranker(Stage, ABC):
    depth: int = 0
    """How many products at the top it reads. `ranking.head(depth)` gives them."""
    required: bool = False
    """It has the last word, even over an exact match. A service fails rather than skip it."""

    @abstractmethod
    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        """Each ranking with one more step, usually by `ranking.with_head(step)`."""

    def depth_for(self, request: Request) -> int:
        return self.depth

    def prepare(self) -> None:
        """Called before retrieval, so that a model may load meanwhile."""


class PlainStage(Rewriter, Retriever, Reranker):
    """Gives the contracts' defaults to an object that has one of their three methods, but not their base class."""

    def __init__(self, plain: Any) -> None:
        self.plain = plain
        self.name, self.depth = getattr(plain, "name", type(plain).__name__), getattr(plain, "depth", 0)

    @cached_property
    def key(self) -> Hashable:
        return id(self.plain), self.plain.__repr__  # The method keeps it alive, so its id is not used again.

    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        return list(self.plain.rewrite(requests))

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        return list(self.plain.retrieve(requests))

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return list(self.plain.rerank(requests, rankings))
