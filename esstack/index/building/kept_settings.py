"""The settings that an index keeps from one load to the next. What was chosen automatically is chosen again."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError
from esstack.core.field_names import PASSAGE_NAMES
from esstack.core.progress import log
from esstack.core.settings import PRESETS, Settings
from esstack.core.settings.defaults import text_defaults
from esstack.data.tables.streams import text_lines
from esstack.data.tables.table import Dialect
from esstack.index.building.index_config import encoder_name, vector_index_for
from esstack.index.record import IndexRecord
from esstack.models.model_cache import ModelCache

FIXED_DEFAULTS = ("text_style", "bm25_k1", "bm25_b", "hnsw_m", "shards", "replicas")
BUILD_SETTINGS = (
    "locale", "kind", "encoder", "query_prompt", "document_prompt", "embed_tokens", "analysis", "vector_index",
    *FIXED_DEFAULTS,
)  # fmt: skip
VALUE_SETTINGS = ("decimal", "dates", "encoding")
"""How a shop writes values, which holds for its updates too."""
FILE_SETTINGS = (*VALUE_SETTINGS, "sheet", "quotes")
COPY_SETTINGS = ("id_field", "text_fields")
ALL_KEPT = {*BUILD_SETTINGS, *FILE_SETTINGS, *COPY_SETTINGS}


@dataclass(frozen=True)
class KeptSettings:
    current: Settings
    """As the user gave them to this command."""
    inherited: Mapping[str, Any]
    """From earlier loads, for those that the user did not give now."""

    @classmethod
    def of(
        cls, current: Settings, earlier: Mapping[str, Any], names: Collection[str] = ALL_KEPT
    ) -> "KeptSettings":
        free = set(names) - current.model_fields_set
        return cls(current, {name: value for name, value in earlier.items() if name in free})

    @property
    def settings(self) -> Settings:
        return self.current.changed(**self.inherited)

    @property
    def given(self) -> dict[str, Any]:
        """The record's `given`: all that the user gave, now or earlier. Its recipe already holds the locales."""
        now = self.current.model_dump(include=ALL_KEPT & self.current.model_fields_set, exclude_none=True)
        return {name: value for name, value in {**self.inherited, **now}.items() if name != "locale"}

    def announce(self, index: str, names: Collection[str]) -> None:
        usual = Settings().model_dump()
        shown = [
            f"{name}={','.join(value) if isinstance(value, list) else value}"
            for name, value in sorted(self.inherited.items())
            if name in names and value != usual[name]
        ]
        if shown:
            log.info("Keeping the settings that '%s' was built with: %s.", index, "; ".join(shown))

    def dialect(self, source: object, locale: str) -> Dialect:
        """What was said of an earlier file yields to what this one shows of itself."""
        dialect = replace(Dialect.of(self.settings, locale), kept=tuple(self.inherited))
        if (
            "encoding" in self.inherited
            and isinstance(source, Path | str)
            and _is_utf8(Path(source).expanduser())
        ):
            return replace(dialect, encoding=None)
        return dialect


def earlier_settings(record: IndexRecord, current: Settings, models: ModelCache) -> dict[str, Any]:
    given = _inferred(record, current, models) if record.given is None else record.given
    return {"locale": ",".join(record.recipe.locales), **given}


def _inferred(record: IndexRecord, current: Settings, models: ModelCache) -> dict[str, Any]:
    """For a record that does not say what was given: whatever esstack would not have chosen by itself."""
    recipe, embedding = record.recipe, record.recipe.embedding
    built = recipe.model_dump(include={*FIXED_DEFAULTS, "kind", "analysis", "vector_index"})
    built |= {"encoder": embedding.model, "embed_tokens": embedding.tokens}
    automatic = _automatic(record)
    keeps_the_encoder = encoder_name(current.encoder or embedding.model) == embedding.model
    if keeps_the_encoder:  # A model that is replaced may be gone.
        encoder = models.encoder(embedding.model)
        built |= embedding.model_dump(include={"query_prompt", "document_prompt"})
        automatic["query_prompt"], automatic["document_prompt"] = encoder.default_prompts()
        automatic["embed_tokens"] = min(automatic["embed_tokens"], encoder.info.max_tokens)
    preset = PRESETS.get(recipe.text_style, {})
    return {
        name: value
        for name, value in built.items()
        if value != automatic[name] or (name in preset and value == preset[name])
    }


def _automatic(record: IndexRecord) -> dict[str, Any]:
    """What esstack would choose for this index, as far as that can be told without loading its encoder."""
    recipe, defaults = record.recipe, Settings()
    choices = text_defaults(defaults, recipe.kind, recipe.locales)
    may_be_passages = (
        record.source.startswith(("BEIR ", "index ")) or record.roles.get("description") in PASSAGE_NAMES
    )
    return defaults.model_dump(include=set(FIXED_DEFAULTS)) | {
        "kind": None if may_be_passages else "products",
        "analysis": "server" if (recipe.format, recipe.analysis) == (1, "server") else "python",
        "vector_index": vector_index_for(record.products),
        "encoder": choices.encoder,
        "embed_tokens": choices.embed_tokens,
    }


def _is_utf8(path: Path) -> bool:
    try:
        deque(text_lines(path, "utf_8"), maxlen=0)
    except DataError:
        return False
    return True
