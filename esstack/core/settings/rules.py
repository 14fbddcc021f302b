"""Ranking rules as they are written in the settings file."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from esstack.core import Request
from esstack.core.annotations import Synonym


class Rule(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    action: Literal["pin", "boost", "bury", "block"]
    query: str | None = None
    """Applies to searches for these very words, in any letter case. Unset: to all."""
    query_contains: str | None = None
    ids: tuple[str, ...] = Field((), max_length=10_000)
    where: tuple[str, ...] = ()
    """Filters, such as `brand=Acme`, that pick the products."""
    places: int = Field(5, ge=1)
    """How far a boost lifts."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.ids or self.where):
            raise ValueError("a rule needs `ids` or `where` to pick its products")
        if self.action == "pin" and not self.ids:
            raise ValueError("a pin needs `ids`")
        return self

    def applies_to(self, request: Request) -> bool:
        """To what was typed, or to anything that is searched for in its place."""
        return any(
            (self.query is None or _words(self.query) == asked)
            and (self.query_contains is None or _words(self.query_contains) in asked)
            for asked in map(
                _words, (request.text, request.typed or request.text, *request.find_all(Synonym))
            )
        )


class Cap(BaseModel, frozen=True, extra="forbid"):
    field: str = "brand"
    most: int = Field(ge=1)
    top: int = Field(10, ge=1, le=100)


def _words(text: str) -> str:
    return f" {' '.join(text.casefold().split())} "
