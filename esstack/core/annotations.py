"""What the built-in rewriters attach to a request, for later stages to act on."""

from dataclasses import dataclass


class Synonym(str):
    """A text that means just what the query does. A product is scored by the one that suits it best."""


class Expansion(str):
    """A longer text on the same subject, which retrieval searches for along with the query."""


class Subquery(str):
    """A further query, which is retrieved alone and fused with the first by RRF."""


class ExactMatch(str):
    """The id of a product that goes on top, below only those that a rule pins."""


@dataclass(frozen=True)
class OnlyFilters:
    """The query said nothing but its filters, so every product that passes them matches."""


@dataclass(frozen=True)
class Negation:
    wanted: str
    """The query without what it rules out."""
    unwanted: tuple[str, ...]
    brands: tuple[str, ...] = ()
    """Those of the catalogue's brands that it rules out."""


@dataclass(frozen=True)
class PreferredValue:
    """Products that have it get a lift."""

    field: str
    value: str
