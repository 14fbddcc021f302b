"""Vectors for products, learnt from visits, and for a visitor's recent products."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import orjson

from esstack.core import Product
from esstack.core.errors import ModelError
from esstack.core.files import write_text
from esstack.models.encoder import unit_length
from esstack.models.info import Floats

FORMAT = 1
VECTORS_FILE, LAYOUT_FILE = "towers.npz", "towers.json"
RECENT = 10
DECAY = 0.8  # What a product counts, against the one after it.
WORD = re.compile(r"\w\w+")
MOST_WORDS = 30


def traits(product: Product) -> list[str]:
    """What a product that nobody has clicked yet is known by."""
    named = [
        f"{name}={value}" for name in ("brand", "color", "category") if (value := getattr(product, name))
    ]
    words = WORD.findall(f"{product.category} {product.label}")[:MOST_WORDS]
    return sorted({trait.casefold() for trait in (*named, *words)})


def recency(count: int) -> Floats:
    """Oldest first."""
    return np.asarray(DECAY ** np.arange(count)[::-1], np.float32)


@dataclass(frozen=True)
class TwoTowerModel:
    ids: Sequence[str]
    vectors: Floats
    """Of unit length, or zero for a product of which nothing is known."""
    traits: Sequence[str]
    trait_vectors: Floats
    weight: float = 0.0
    """Of likeness to the history, against the logarithm of the rank so far."""

    @cached_property
    def rows(self) -> Mapping[str, int]:
        return {id: row for row, id in enumerate(self.ids)}

    @cached_property
    def _trait_rows(self) -> Mapping[str, int]:
        return {trait: row for row, trait in enumerate(self.traits)}

    def of_product(self, product: Product) -> Floats:
        if product.id in self.rows:
            return np.asarray(self.vectors[self.rows[product.id]])
        rows = [self._trait_rows[trait] for trait in traits(product) if trait in self._trait_rows]
        return unit_length(self.trait_vectors[rows].sum(axis=0))

    def of_history(self, products: Sequence[Product]) -> Floats:
        recent = products[-RECENT:]
        return unit_length(recency(len(recent)) @ np.array([self.of_product(product) for product in recent]))

    def nearest(self, taste: Floats, count: int) -> list[str]:
        # einsum keeps to this thread; BLAS threads would go on spinning on the cross-encoder's cores.
        likeness = np.einsum("pd,d->p", self.vectors, taste)
        return [self.ids[row] for row in np.argpartition(-likeness, min(count, len(self.ids) - 1))[:count]]

    def save(self, folder: Path) -> None:
        layout = {"format": FORMAT, "weight": self.weight, "ids": self.ids, "traits": self.traits}
        write_text(folder / LAYOUT_FILE, orjson.dumps(layout).decode())
        np.savez(folder / VECTORS_FILE, products=self.vectors, traits=self.trait_vectors)

    @classmethod
    def load(cls, folder: Path) -> "TwoTowerModel":
        try:
            layout = orjson.loads((folder / LAYOUT_FILE).read_bytes())
            if layout["format"] != FORMAT:
                raise ModelError(f"{folder} was trained by a newer esstack. Upgrade esstack to use it.")
            with (folder / VECTORS_FILE).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return cls(
                    layout["ids"], arrays["products"], layout["traits"], arrays["traits"], layout["weight"]
                )
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ModelError(
                f"{folder} is not the model folder of `esstack train personal`: {error}"
            ) from None
