"""Every setting, with its default. Sources, strongest first: flags, ESSTACK_* variables, esstack.toml."""

from __future__ import annotations

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from esstack.errors import UsageError

DEFAULT_CONFIG = Path("esstack.toml")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ESSTACK_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=False,
    )

    home: Path = Field(
        default_factory=lambda: user_data_path("esstack"),
        description="Folder for the local server, compiled models and caches.",
    )

    # The cluster
    url: str | None = Field(None, description="Elasticsearch URL. Unset: the local server.")
    cloud_id: str | None = Field(None, description="Elastic Cloud id, in place of `url`.")
    api_key: SecretStr | None = Field(None, description="Elasticsearch API key, in its encoded form.")
    username: str = Field("elastic", description="User name that goes with `password`.")
    password: SecretStr | None = Field(None, description="Elasticsearch password.")
    ca_cert: Path | None = Field(None, description="PEM file of the authority that signed the cluster.")
    server_heap_mb: int = Field(1024, ge=256, description="Java heap of the local server.")

    # The LLM stage
    llm: str | None = Field(None, description="`ollama:`, `anthropic:`, `openai:` or `local:`, then a model.")
    llm_method: Literal["listwise"] = Field("listwise", description="How the LLM is asked.")
    llm_depth: int = Field(10, ge=2, le=100, description="Products that the LLM reorders.")
    llm_url: str | None = Field(None, description="Address of the LLM server, if not the provider's own.")
    llm_timeout: float = Field(120, gt=0, description="Seconds to wait for one LLM reply.")
    llm_context: int = Field(4096, ge=512, description="Tokens that a prompt and its reply must fit in.")
    llm_words: int = Field(60, ge=1, description="Most words of each product that the LLM reads.")

    @field_validator("home")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.url and self.cloud_id:
            raise ValueError("set url or cloud_id, not both")
        return self

    @classmethod
    def load(cls, config: Path | str | None = None, **flags: Any) -> Settings:
        """Read all sources. A flag that is None counts as not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        values = _read_config(config) | EnvSettingsSource(cls)() | given
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError("; ".join(map(_explain, error.errors()))) from None


def _read_config(config: Path | str | None) -> dict[str, Any]:
    if config is None and not DEFAULT_CONFIG.is_file():
        return {}
    path = Path(config or DEFAULT_CONFIG)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the settings file {path}: {error}") from None


def _explain(problem: Any) -> str:
    """Name the setting but never its value, which may be a secret."""
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        return f"Unknown setting '{name}'" + (f" (did you mean '{close[0]}'?)" if close else "")
    cause = problem["msg"].removeprefix("Value error, ")
    return f"Setting '{name}': {cause}" if name else f"Settings: {cause}"
