"""What an index remembers, in its `_meta`, of how it was built. Queries follow this record."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from esstack.core import AttributeType, TextKind, TextStyle
from esstack.core.errors import ModelError, ServerError, UsageError
from esstack.core.languages import language_of
from esstack.index.words.analysis import python_analyzer
from esstack.index.words.word_forms import word_forms
from esstack.models.cards import read_card

FORMAT = 2
META_KEY = "esstack"
PROBE_TEXT = "Stainless steel water bottle, 750 ml, keeps drinks cold"
ATTRIBUTE_TYPES = {"keyword": "keyword", "double": "number", "boolean": "boolean", "date": "date"}
PUBLIC_SOURCES = ("bundled sample", "ESCI", "WANDS")
SAME_MODEL_COSINE = 0.97  # Runtimes differ by under 0.01; different models by far more.


class Embedding(BaseModel, frozen=True):
    model: str
    weights_hash: str
    runtime: str
    dimensions: int
    similarity: Literal["cosine", "max_inner_product"]
    tokens: int
    query_prompt: str
    document_prompt: str
    probe: list[float]
    """The vector of `PROBE_TEXT`. A model that gives another is not the one that built the index."""

    def check(self, model: str, weights_hash: str, encode: Callable[[list[str]], Any]) -> None:
        if weights_hash == self.weights_hash:
            return
        # A little training moves the probe less than another runtime may.
        is_trained = read_card(model) or read_card(self.model)
        if is_trained or not same_vector(encode([PROBE_TEXT])[0], self.probe):
            raise ModelError(
                f"The model '{model}' does not give the vectors that this index was built with (by "
                f"{self.model}). Point the encoder setting at that model, or ingest again."
            )


def same_vector(one: Sequence[float], other: Sequence[float]) -> bool:
    alike = SAME_MODEL_COSINE * np.linalg.norm(one) * np.linalg.norm(other)
    return len(one) == len(other) and bool(np.dot(one, other) >= alike)


class IndexConfig(BaseModel, frozen=True):
    """All that decides an index's content, apart from the data."""

    kind: TextKind
    locales: tuple[str, ...]
    attributes: dict[str, AttributeType]
    analysis: Literal["server", "python", "whitespace"]
    text_style: TextStyle
    embedding: Embedding
    vector_index: str
    hnsw_m: int
    bm25_k1: float
    bm25_b: float
    shards: int
    replicas: int | None
    format: int = 1
    """An index is searched and updated in the format that it was built in."""
    variant_fields: tuple[str, ...] = ()
    searched_attributes: tuple[str, ...] = ()
    """Those whose words count among a product's text."""

    def takes(self, other: "IndexConfig") -> bool:
        """Whether products planned for `other` can go into an index built by this recipe."""
        may_differ: Any = {"attributes": True, "searched_attributes": True, "embedding": {"probe", "runtime"}}
        same_kinds = all(self.attributes.get(name, kind) == kind for name, kind in other.attributes.items())
        return same_kinds and self.model_dump(exclude=may_differ) == other.model_dump(exclude=may_differ)

    @property
    def has_word_forms(self) -> bool:
        return self.format > 1 and self.analysis == "python"

    @property
    def text_attributes(self) -> list[str]:
        """Those that have search terms."""
        has_terms = self.format > 1 and self.text_style != "reference"
        return [name for name, kind in self.attributes.items() if has_terms and kind == "keyword"]

    def terms(self, text: str, locale: str) -> str:
        """What goes into the `terms` fields."""
        if self.has_word_forms:
            return word_forms(language_of(locale)).of_product(text)
        if self.analysis == "python":
            return python_analyzer(language_of(locale))(text)
        return text.lower() if self.analysis == "whitespace" else text

    def locale_for(self, wanted: str) -> str:
        """The index's own name for a request's locale; by default its first."""
        if not wanted or wanted in self.locales:
            return wanted or self.locales[0]
        for locale in self.locales:
            if language_of(locale) == language_of(wanted):
                return locale
        raise UsageError(f"This index holds the locales {', '.join(self.locales)}, not {wanted}.")

    def document_id(self, id: str, locale: str) -> str:
        return id if len(self.locales) == 1 else f"{locale}:{id}"


class IndexRecord(BaseModel, frozen=True):
    name: str
    source: str
    builder: str
    """The id of the home folder that built it."""
    recipe: IndexConfig
    complete: bool = False
    products: int = 0
    queries: int = 0
    data_hash: str = ""
    judgments_hash: str = ""
    roles: dict[str, str] = {}
    """The file's column for each role, so that an update need not name them again."""
    feed: str = ""
    """The shop system whose export the file was, so that an update is read in the same way."""
    given: dict[str, Any] | None = None
    """The settings that the user gave, which the next load keeps. None in a record of version 0.2."""
    previous: str = ""
    """The build that this one took the alias from."""
    disposable: bool = False
    """Made by the demo or for a preset, which may replace it whole."""
    edited: bool = False
    """Its products were changed after it was built."""
    editing: bool = False
    """An edit is under way or was cut short, and `data_hash` is a random value until one ends."""
    copies: int = 0
    """Counts the copies written in place, by which an update sees that one overtook it."""

    @property
    def is_disposable(self) -> bool:
        if self.given is not None:
            return self.disposable and not self.edited
        is_demo = self.name == "demo" and self.source in PUBLIC_SOURCES
        is_for_preset = f"index {self.name}" == f"{self.source}.{self.recipe.text_style}"
        return (is_demo or is_for_preset) and not self.edited

    def meta(self) -> dict[str, Any]:
        return {META_KEY: {"format": self.recipe.format, **self.model_dump(mode="json")}}

    @classmethod
    def from_mappings(cls, index: str, mappings: dict[str, Any]) -> "IndexRecord | None":
        """None for an index that esstack did not make."""
        stored = mappings.get("_meta", {}).get(META_KEY)
        if not isinstance(stored, dict) or "recipe" not in stored:
            return None
        if stored.get("format") not in range(1, FORMAT + 1):
            raise ServerError(f"The index {index} was built by a newer esstack. Upgrade esstack to use it.")
        try:
            record = cls.model_validate(stored)
        except ValidationError as error:
            raise ServerError(f"The record in the _meta of {index} is damaged: {error}") from None
        # The server merges two writers' fields, but replaces `_meta` whole, so the mapping has the last word.
        fields = _properties(mappings, "attributes")
        mapped = {
            name: kind for name, field in fields.items() if (kind := ATTRIBUTE_TYPES.get(field.get("type")))
        }
        varying = [*record.recipe.variant_fields, *_properties(mappings, "variant_docs", "values")]
        terms = _properties(mappings, "terms", language_of(record.recipe.locales[0]), "attributes")
        searched = [*record.recipe.searched_attributes, *(name for name in terms if "copy_to" in terms[name])]
        found = {
            "searched_attributes": tuple(dict.fromkeys(searched)),
            "attributes": record.recipe.attributes | mapped,
            "variant_fields": tuple(dict.fromkeys(varying)),
        }
        return record.model_copy(update={"recipe": record.recipe.model_copy(update=found)})


def _properties(mappings: dict[str, Any], *path: str) -> dict[str, Any]:
    for name in path:
        mappings = mappings.get("properties", {}).get(name, {})
    return dict(mappings.get("properties", {}))
