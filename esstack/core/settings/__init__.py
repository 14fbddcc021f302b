"""All sections under the flat names that users write. Strongest first: flags, ESSTACK_* variables, esstack.toml."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import PrivateAttr, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from esstack.core.errors import UsageError
from esstack.core.settings import sections, sources
from esstack.core.settings.types import Address

# The sections that decide an order. How an index was built, the index itself records.
RANKING_SECTIONS = (
    sections.ExternalIndexSettings, sections.UnderstandingSettings, sections.RetrievalSettings,
    sections.RerankingSettings, sections.PromptSettings, sections.LlmStageSettings, sections.RuleSettings,
)  # fmt: skip
OF_THIS_MACHINE = {"home", "device", "threads"}
Changes = Mapping[str, Any]
"""Settings to change, by name."""
WITHOUT_LLM: dict[str, Any] = {"llm": None, "llm_rewrite": []}

PRESETS: dict[str, dict[str, Any]] = {
    # The models and settings of slavadubrov/search-ranking-stack.
    "reference": {
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "embed_tokens": 256,
        "analysis": "whitespace",
        "text_style": "reference",
        "bm25_k1": 1.5,
        "vector_index": "flat",
        "field_weights": {"all": 1},
        "match": False,
        "reranker": "cross-encoder/ms-marco-MiniLM-L12-v2",
        "rerank_depth": 50,
        "rerank_tokens": 512,
        "blend": 1,
        "condense": False,
        "understand": [],
        "min_similarity": -1,
        "llm_method": "listwise",
        "llm_words": 200,
    },
}


class Settings(
    sections.ClusterSettings,
    sections.BuildSettings,
    sections.FileSettings,
    sections.ExternalIndexSettings,
    sections.UnderstandingSettings,
    sections.RetrievalSettings,
    sections.RerankingSettings,
    sections.LlmSettings,
    sections.LlmStageSettings,
    sections.RuleSettings,
    sections.ServiceSettings,
    BaseSettings,
    env_prefix="ESSTACK_",
    env_ignore_empty=True,
    frozen=True,
):
    """`Settings(...)` holds just what it is given. `Settings.load(...)` also reads the variables and the file."""

    _config: Path | None = PrivateAttr(None)
    _preset: str | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _reranks_what_is_retrieved(self) -> Self:
        if self.rerank_depth and self.rerank_depth > self.depth:
            raise ValueError(
                f"rerank_depth ({self.rerank_depth}) is above depth ({self.depth}); raise depth too"
            )
        return self

    @classmethod
    def load(cls, /, config: Path | str | None = None, preset: str | None = None, **flags: Any) -> Settings:
        """A preset yields only to flags, and a flag that is None counts as not given."""
        if preset is not None and preset not in PRESETS:
            raise UsageError(f"Unknown preset '{preset}'. There is: {', '.join(PRESETS)}.")
        sources.warn_of_mistyped_variables(cls.model_fields)
        try:
            variables = EnvSettingsSource(cls)()
        except SettingsError as error:
            raise UsageError(f"An ESSTACK_ variable must hold JSON: {error}") from None
        path = Path(config or sources.DEFAULT_CONFIG) if config or sources.DEFAULT_CONFIG.is_file() else None
        given = {name: value for name, value in flags.items() if value is not None}
        layers = [sources.read_config(path) if path else {}, variables, PRESETS.get(preset or "", {}), given]
        settings = cls._checked({name: value for layer in layers for name, value in layer.items()})
        sources.check_llm_url(layers)
        settings._config, settings._preset = path, preset
        return settings

    def changed(self, **changes: Any) -> Settings:
        if not changes:
            return self
        changed = self._checked({name: getattr(self, name) for name in self.model_fields_set} | changes)
        changed._config, changed._preset = self._config, self._preset
        return changed

    @property
    def preset(self) -> str | None:
        return self._preset

    @property
    def files(self) -> list[Path]:
        """The files and model folders that these settings come from or name."""
        named = (getattr(self, name) for name in (*sources.PATHS, *sources.MODELS))
        return [Path(name) for name in (self._config, *named) if name]

    def ranking(self) -> dict[str, Any]:
        """The settings that decide an order, as JSON values. None of them is an address or a secret."""
        names = {"runtime"}.union(*(section.model_fields for section in RANKING_SECTIONS))
        return self.model_dump(mode="json", include=names - self._of_type(SecretStr, Address))

    def portable(self) -> dict[str, Any]:
        """What a settings file may hold, as JSON values: no secret, and every address that text goes to."""
        pinned = self.changed(llm_url=self.llm_server(sources.back_end(self.llm))) if self.llm else self
        return pinned.model_dump(mode="json", exclude=OF_THIS_MACHINE | self._of_type(SecretStr))

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: Any, init_settings: Any, *_: Any, **__: Any
    ) -> tuple[Any]:
        # `load` reads the other sources itself, so that a table replaces a weaker one whole.
        return (init_settings,)

    @classmethod
    def _of_type(cls, *types: type) -> set[str]:
        def mentions(annotation: Any) -> bool:
            return annotation in types or any(map(mentions, get_args(annotation)))

        return {name for name, field in cls.model_fields.items() if mentions(field.annotation)}

    @classmethod
    def _checked(cls, values: dict[str, Any]) -> Settings:
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError(
                "; ".join(sources.explain(problem, cls.model_fields) for problem in error.errors())
            ) from None
