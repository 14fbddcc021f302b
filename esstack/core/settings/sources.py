"""Reads settings from a file and from variables, and explains what is wrong with them."""

import difflib
import os
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from esstack.core.errors import UsageError
from esstack.core.outputs import finish_interrupted
from esstack.core.progress import log

DEFAULT_CONFIG = Path("esstack.toml")
PATHS = (
    "template",
    "baseline",
    "synonyms",
    "ltr",
    "pre_ranker",
    "personal",
    "ca_cert",
    "click_log",
    "query_log",
)
"""In a settings file, these start from its folder."""
MODELS = ("encoder", "reranker")


def back_end(llm: str) -> str:
    return llm.partition(":")[0]


def check_llm_url(sources: Sequence[dict[str, Any]]) -> None:
    """A stronger source that changes the back end must not send its key to the old one's address."""
    llm = meant_for = None
    for source in sources:
        llm = source.get("llm", llm)
        meant_for = llm if "llm_url" in source else meant_for
    if llm and meant_for and back_end(llm) not in (back_end(meant_for), "local"):
        raise UsageError(f"llm_url was set for {meant_for}, not for {llm}. Set it again too, or remove it.")


def read_config(path: Path) -> dict[str, Any]:
    try:
        finish_interrupted(path.parent)
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the settings file {path}: {error}") from None
    texts = {name: value for name, value in values.items() if isinstance(value, str)}
    beside = {name: path.parent / texts[name] for name in PATHS if name in texts}
    # A model is a folder or a name on the hub, so it lies beside the file only if it says so and is there.
    models = {
        name: path.parent.absolute() / texts[name] for name in MODELS if texts.get(name, "").startswith("./")
    }
    return values | beside | {name: str(folder) for name, folder in models.items() if folder.is_dir()}


def warn_of_mistyped_variables(known: Collection[str]) -> None:
    """Not an error, since scripts keep variables of their own under this prefix."""
    for variable in os.environ:
        name = variable.lower().removeprefix("esstack_")
        if name != variable.lower() and name not in known and not name.startswith("test_"):
            log.warning("%s is no setting, and is ignored%s.", variable, _suggestion(name, known))


def _suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""


def explain(problem: Any, known: Collection[str]) -> str:
    """Name the setting but never its value, which may be a secret."""
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting '{name}'{_suggestion(name, known)}"
    cause = problem["msg"].removeprefix("Value error, ")
    return f"Setting '{name}': {cause}" if name else f"Settings: {cause}"
