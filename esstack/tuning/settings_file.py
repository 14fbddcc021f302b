"""Writes the settings that a search has chosen."""

import re
from pathlib import Path
from typing import Any

import tomli_w

from esstack.errors import UsageError
from esstack.files import fingerprint, write_text
from esstack.settings import DEFAULT_CONFIG, MODELS, PATHS, Settings
from esstack.tuning.rehearsal import Changes

HEADER = "# Written by esstack ({}). Use it with --config. It holds no password or key.\n"
NEVER_WRITTEN = {"home", "api_key", "password", "serve_key", "llm_url", "device", "threads"}


def check_folder(out: Path | None) -> None:
    """Fails before the work rather than after it."""
    if out:
        out.mkdir(parents=True, exist_ok=True)
        path = out / DEFAULT_CONFIG
        if path.exists():
            header, _, body = path.read_text("utf-8", "replace").partition("\n")
            if header + "\n" != HEADER.format(fingerprint(body)):
                raise UsageError(
                    f"{path} is your own file or has your edits, and would be overwritten. Choose another --out."
                )


def write_settings(out: Path, settings: Settings, changes: Changes) -> Path:
    """Holds every setting that is not the default, since --config replaces esstack.toml rather than adding to it."""
    chosen, defaults = (
        each.model_dump(mode="json", exclude=NEVER_WRITTEN)
        for each in (settings.changed(**changes), Settings())
    )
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
    if "url" in values:
        values["url"] = re.sub(r"//[^/]*@", "//", values["url"])
    body = tomli_w.dumps(values)
    write_text(out / DEFAULT_CONFIG, HEADER.format(fingerprint(body)) + body)
    return out / DEFAULT_CONFIG


def _without_nulls(value: Any) -> Any:
    """TOML has none."""
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
