"""What a stage must look like. Pass your own to `Pipeline`; all of them take batches."""

from collections.abc import Sequence
from typing import Protocol

from esstack.core.records import Ranking, Request

BASELINE = "baseline"
"""The name of the stage that is the user's present query."""
PRE_RANK = "pre_rank"


class Rewriter(Protocol):
    """One that has a `name`, and reports through `request.rewritten`, is also measured by `evaluate`."""

    def rewrite(self, requests: Sequence[Request]) -> list[Request]: ...


class Retriever(Protocol):
    @property
    def name(self) -> str: ...

    def retrieve(self, requests: Sequence[Request]) -> list[Ranking]: ...


class Reranker(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def depth(self) -> int:
        """How many products at the top the stage reads; `ranking.head(depth)` gives them."""
        ...

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        """Return each ranking with one more step, usually by `ranking.with_head(step)`."""
        ...


def reach(stage: Reranker, request: Request) -> int:
    """A stage with a `depth_for` method reads deeper for some requests."""
    return int(getattr(stage, "depth_for", lambda request: stage.depth)(request))


def is_paid(part: Rewriter | Reranker) -> bool:
    return getattr(part, "paid", False) or getattr(part, "name", "") == "llm"
