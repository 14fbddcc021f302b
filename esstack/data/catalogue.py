"""What a reader gives to ingest, and what it may be asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from esstack.records import Judgments, Product, TextKind

AttributeType = Literal["keyword", "number", "boolean", "date"]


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


@dataclass(frozen=True)
class Selection:
    """Which part of a source to read."""

    locales: tuple[str, ...] = ("us",)
    split: str = "test"
    version: Literal["small", "large"] = "small"
    sample: int | None = None
    """Keep this many queries, drawn by `seed`. ESCI then keeps only their judged products."""
    seed: int = 42


Reader = Callable[[Path, Selection], Catalogue | None]
"""Returns None if the path is not in the reader's layout."""
