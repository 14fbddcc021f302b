"""Writes the settings that a search has chosen."""

from pathlib import Path
from typing import Any

import tomli_w

from esstack.core.files import fingerprint, write_text
from esstack.core.outputs.recognition import SETTINGS_HEADER
from esstack.core.settings import Changes, Settings
from esstack.core.settings.sources import DEFAULT_CONFIG, MODELS, PATHS


def write_settings(staging: Path, out: Path, settings: Settings, changes: Changes) -> None:
    """Holds every setting that is not the default, since --config replaces esstack.toml rather than adding to it."""
    chosen, defaults = settings.changed(**changes).portable(), Settings().portable()
    values = {
        name: _without_nulls(value)
        for name, value in chosen.items()
        if value != defaults[name] or name in changes
    }
    values |= {name: str(Path(values[name]).absolute()) for name in PATHS if name in values}
    # What lies in the folder moves with it, to a server for one.
    own = {name: Path(values[name]) for name in (*PATHS, *MODELS) if name in values}
    folder = out.absolute()
    values |= {
        name: f"./{path.relative_to(folder)}" for name, path in own.items() if path.is_relative_to(folder)
    }
    body = tomli_w.dumps(values)
    write_text(staging / DEFAULT_CONFIG, SETTINGS_HEADER.format(fingerprint(body)) + body)


def _without_nulls(value: Any) -> Any:
    """TOML has none."""
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
