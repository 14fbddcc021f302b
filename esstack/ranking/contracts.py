"""The three kinds of stage, and all that a pipeline asks of them. Each takes a batch of requests."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from esstack.core import Ranking, Request
from esstack.core.errors import UsageError
from esstack.index.requests import NOTHING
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
    applies_filters: bool = False
    """Otherwise the pipeline drops the hits that a request's filters rule out."""

    @abstractmethod
    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]: ...

    def scoring_query(self, request: Request) -> dict[str, Any]:
        """An Elasticsearch query that finds, and orders, what lies below its window."""
        return NOTHING

    def audit(self, requests: Sequence[Request]) -> dict[str, str]:
        """What a result's protocol should say of how these requests were retrieved."""
        return {}


class Reranker(Stage, ABC):
    depth: int = 10
    """How many products at the top it reads. `ranking.head(depth)` gives them."""
    required: bool = False
    """It has the last word, even over an exact match. A service fails rather than skip it."""

    @abstractmethod
    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        """Each ranking with one more step, usually by `ranking.with_head(step)`."""

    def depth_for(self, request: Request) -> int:
        return self.depth

    def exclusions(self, ranking: Ranking) -> list[dict[str, Any]]:
        """Elasticsearch queries for the products that no page of this search may show or count."""
        return []

    def prepare(self) -> None:
        """Called before retrieval, so that a model may load meanwhile."""


class PlainStage(Rewriter, Retriever, Reranker):
    """Gives the contracts' defaults to an object that has one of their three methods, but not their base class."""

    def __init__(self, plain: Any) -> None:
        self.plain, self.name = plain, type(plain).__name__
        for declared in ("name", "paid", "applies_filters", "depth", "required"):
            setattr(self, declared, getattr(plain, declared, getattr(self, declared)))

    @cached_property
    def key(self) -> Hashable:
        return id(self.plain), self.plain.__repr__  # The method keeps it alive, so its id is not used again.

    def rewrite(self, requests: Sequence[Request]) -> list[Request]:
        return list(self.plain.rewrite(requests))

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]:
        return list(self.plain.retrieve(requests))

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return list(self.plain.rerank(requests, rankings))


def as_stage(given: Any) -> Any:
    """From a stage, a plain object, or the class of either."""
    if isinstance(given, type):
        try:
            given = given()
        except TypeError as error:
            raise UsageError(f"Cannot make a stage of the class {given.__name__}: {error}") from None
    if isinstance(given, Stage) and not hasattr(given, "name"):
        raise UsageError(f"The stage {type(given).__name__} needs a `name`.")
    return given if isinstance(given, Stage) else PlainStage(given)


def check_answer(stage: Stage, requests: Sequence[Request], rankings: Sequence[Any]) -> None:
    """What a stage gets wrong here would otherwise be served, or scored."""
    last = [ranking.steps[-1] for ranking in rankings if isinstance(ranking, Ranking) and ranking.steps]
    if len(last) != len(requests) or any(step.name != stage.name for step in last):
        raise UsageError(
            f"The stage '{stage.name}' must give a Ranking for each request, with a step of that name."
        )
    for step in last:
        if len(set(step.ids)) < len(step.ids) or not all(isinstance(id, str) for id in step.ids):
            raise UsageError(f"The stage '{stage.name}' must give its ids as text, and each only once.")
        if any(map(math.isnan, step.scores.values())):
            raise UsageError(f"The stage '{stage.name}' gave a score that is not a number.")
