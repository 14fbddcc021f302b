"""The keyword arguments that several of `Stack`'s methods share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from esstack.data.judgment_files import JudgmentSource
    from esstack.data.topics import TopicSource


class SearchKeywords(TypedDict, total=False):
    top: int
    stage: str | None
    filters: Sequence[str]
    locale: str
    parameters: Mapping[str, Any] | None
    """Values for the placeholders of a template."""
    verbatim: bool
    history: Sequence[str]
    """The ids of the shopper's recent products, oldest first, for the `personal` model."""


class PageKeywords(SearchKeywords, total=False):
    offset: int
    sort: str | None
    """A field, with `-` before it for falling order."""
    facets: Sequence[str]
    facet_size: int


class SampleKeywords(TypedDict, total=False):
    judgments: JudgmentSource
    queries: TopicSource | None
    sample: int | None
    seed: int


class JudgedKeywords(SampleKeywords, total=False):
    gains: str | None
    relevant_from: float | None


class LlmJudgeKeywords(SampleKeywords, total=False):
    llm: str | Sequence[str]
    columns: Mapping[str, str] | None
    rubric: Path | str | None
    repeats: int
    top: int
    filters: Sequence[str]
    limit: int | None


class TrainingKeywords(JudgedKeywords, total=False):
    """`esstack train KIND --help` says which of them a method takes."""

    pre_rank: bool
    candidates: int
    log: Path | str
    log_columns: Mapping[str, str]
    correction: Literal["ipw", "pal", "none"]
    assume_bias: float
    most_queries: int
    steps: int
    learning_rate: float
    generate: int
    loss: Literal["pointwise", "pairwise", "listwise"]
    model: Literal["encoder", "reranker"]
    teacher: str
    student: str
    layers: int
