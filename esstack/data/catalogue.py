"""What a reader gives to ingest, and what it may be asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from esstack.core import AttributeType, Judgments, Product, TextKind
from esstack.core.errors import UsageError
from esstack.data.tables.table import Dialect


@dataclass(frozen=True)
class Catalogue:
    source: str
    products: Callable[[], Iterator[Product]]
    """Streams the products, from the start at each call."""
    size: int
    locales: tuple[str, ...]
    kind: TextKind = "products"
    attributes: Mapping[str, AttributeType] = field(default_factory=dict)
    judgments: Judgments | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """What each column of a file was taken for."""
    roles: Mapping[str, str] = field(default_factory=dict)
    skipped: int = 0
    variant_fields: Sequence[str] = ()
    """The attributes, and perhaps `color`, that variants have values of their own for."""
    feed: str = ""
    """The shop system whose export it is."""


@dataclass(frozen=True)
class Selection:
    """Which part of a source to read."""

    locales: tuple[str, ...] = ("us",)
    split: str = "test"
    version: Literal["small", "large"] = "small"
    sample: int | None = None
    """Keep this many queries, drawn by `seed`. ESCI then keeps only their judged products."""
    seed: int = 42
    columns: Mapping[str, str] = field(default_factory=dict)
    """A file's header for each role, where it is not a usual one."""
    dialect: Dialect = field(default_factory=Dialect)
    skip_bad_rows: bool = False
    remembered: Mapping[str, str] = field(default_factory=dict)
    """The column that had each role in the last ingest, or "" for a role that was left empty."""
    remembered_feed: str = ""

    @property
    def locale(self) -> str:
        if len(self.locales) > 1 or self.locales == ("all",):
            raise UsageError("Only ESCI has several locales. Name this source's one.")
        return self.locales[0]


Reader = Callable[[Path, Selection], Catalogue | None]
"""Returns None if the path is not in the reader's layout."""
