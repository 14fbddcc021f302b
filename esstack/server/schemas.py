"""The shapes and limits of requests and replies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from esstack.core import MAX_HISTORY, MAX_QUERY_CHARACTERS
from esstack.core.filters import MAX_FILTERS
from esstack.core.settings.sections import MAX_DEPTH
from esstack.ranking.storefront.page import FACET_SIZE, MAX_FACET_SIZE, MAX_FACETS
from esstack.ranking.storefront.suggestions import MOST_SUGGESTIONS

Query = Annotated[str, Field(min_length=1, max_length=MAX_QUERY_CHARACTERS)]
Name = Annotated[str, Field(min_length=1, max_length=500)]


class Problem(BaseModel):
    message: str


class SearchQuery(BaseModel, extra="forbid"):
    q: str = Field("", max_length=MAX_QUERY_CHARACTERS, description="Without it, every product matches.")
    filter: list[str] = Field([], max_length=MAX_FILTERS, description="Such as `price<500`; may be repeated.")
    top: int = Field(10, ge=1, le=100, description="Hits on a page.")
    offset: int = Field(0, ge=0, description="Hits to skip.")
    sort: Name | None = Field(None, description="A field, with `-` before it for falling order.")
    facet: list[Name] = Field(
        [], max_length=MAX_FACETS, description="A field to count values of; may be repeated."
    )
    facet_size: int = Field(FACET_SIZE, ge=1, le=MAX_FACET_SIZE, description="Values listed in each facet.")
    stage: Name | None = Field(None, description="Stop after this stage.")
    explain: bool = Field(False, description="Add each stage's time and length.")
    verbatim: bool = Field(False, description="Search for the text as typed, with no rewriting.")
    locale: str = Field("", max_length=40)
    param: list[Name] = Field([], max_length=50, description="`NAME=VALUE`, for the query template.")
    history: list[Name] = Field(
        [], max_length=MAX_HISTORY, description="The id of a recent product; repeat it, oldest first."
    )
    client_id: str = Field(
        "", max_length=100, description="Tells shoppers apart, for the click log and interleaving."
    )

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if self.offset + self.top > MAX_DEPTH:
            raise ValueError(f"pages end at hit {MAX_DEPTH:,}")
        return self


class StagePlacement(BaseModel):
    rank: int
    score: float | None


class FoundHit(BaseModel):
    id: str
    title: str
    match: bool = Field(description="Otherwise it is a near miss, which no total or facet counts.")
    stages: dict[str, StagePlacement]
    fields: dict[str, Any] = {}
    variant: dict[str, Any] | None = Field(None, description="The one that matched, if there are variants.")
    highlights: dict[str, str] = Field({}, description="Escaped HTML, with the query's words in `<mark>`.")


class SearchReply(BaseModel):
    hits: list[FoundHit]
    total: int = Field(description="The matches, on this page and off it.")
    facets: dict[str, Any]
    query: str = Field(description="The text that was searched for.")
    rewrites: dict[str, str] = Field(description="What each rewriter changed.")
    relaxed: str | None = Field(description="Why the matches lack some of the query's words, if they do.")
    fallbacks: dict[str, str] = Field(description="The stages that kept the previous stage's order, and why.")
    query_id: str | None = Field(description="To send with clicks, when they are logged.")
    explanation: list[dict[str, Any]] | None


class SuggestQuery(BaseModel, extra="forbid"):
    q: str = Field("", max_length=MAX_QUERY_CHARACTERS, description="What the shopper has typed so far.")
    filter: list[str] = Field([], max_length=MAX_FILTERS, description="As for a search.")
    top: int = Field(8, ge=1, le=MOST_SUGGESTIONS)
    locale: str = Field("", max_length=40)
    param: list[Name] = Field([], max_length=50, description="`NAME=VALUE`, for the query template.")


class Suggestion(BaseModel):
    text: str


class SuggestReply(BaseModel):
    suggestions: list[Suggestion]


class TextDocument(BaseModel):
    text: str


class RerankBody(BaseModel):
    query: Query
    documents: list[str | TextDocument] = Field(max_length=1000)
    top_n: int | None = Field(None, ge=1)
    return_documents: bool | None = False
    max_tokens_per_doc: int | None = Field(
        None, ge=16, description="Tokens of a query and document pair; 256 if unset."
    )
    model: str | None = Field(None, description="Ignored: the service has one model.")


class Reranked(BaseModel):
    index: int
    relevance_score: float
    document: TextDocument | None = None


class RerankReply(BaseModel):
    id: str
    results: list[Reranked]


class EventObject(BaseModel):
    object_id: Name


class EventPosition(BaseModel):
    ordinal: int = Field(ge=1, le=MAX_DEPTH)


class EventAttributes(BaseModel):
    object: EventObject
    position: EventPosition


class Event(BaseModel):
    action_name: Literal["click", "add_to_cart", "purchase"]
    query_id: Name
    client_id: str = Field("", max_length=100)
    event_attributes: EventAttributes


class Grade(BaseModel):
    query: Query
    id: Name
    grade: float = Field(allow_inf_nan=False)
    filters: list[str] = Field([], max_length=MAX_FILTERS, description="Those of the search that was graded.")
    locale: str = Field("", max_length=40)
    params: list[Name] = Field([], max_length=50)
