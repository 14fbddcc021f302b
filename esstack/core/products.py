"""A product, or a passage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from esstack.core.field_names import column_name

TEXT_FIELDS = ("title", "brand", "color", "category", "bullets", "description")
LIST_FIELDS = ("brand", "color", "category")
LIST_SEPARATOR = " | "
"""Between several values of such a field, each of which a filter can match."""

TextKind = Literal["products", "passages"]
"""A product's title says most about it; a passage must be read."""
TextStyle = Literal["plain", "reference"]
AttributeType = Literal["keyword", "number", "boolean", "date"]
Variant = Mapping[str, Any]
"""Its `sku`, options, `price`, `stock` and so on, by the names that filters use."""
HIDDEN = "hidden"
"""The attribute that keeps a product out of every search."""


@dataclass(frozen=True, slots=True)
class Product:
    id: str
    title: str = ""
    brand: str = ""
    color: str = ""
    category: str = ""
    bullets: str = ""
    description: str = ""
    locale: str = ""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    variants: Sequence[Variant] = ()
    """The product's own `color` and `attributes` hold the values of all of them."""

    @property
    def label(self) -> str:
        """What to show of it in a list."""
        return (self.title or self.text())[:200]

    def value(self, field: str) -> Any:
        """By the name that a filter uses."""
        return (
            getattr(self, field) if field in ("id", *TEXT_FIELDS) else self.attributes.get(column_name(field))
        )

    def text(self, fields: Sequence[str] = TEXT_FIELDS) -> str:
        """The most telling fields come first, since a model may not read to the end."""
        return " ".join(value for name in fields if (value := getattr(self, name)))
