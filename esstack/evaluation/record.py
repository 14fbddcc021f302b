"""What a result records of how it was made, so that it can be told from another and be run again."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError, UsageError
from esstack.core.files import fingerprint
from esstack.core.progress import log
from esstack.core.settings import Settings
from esstack.core.settings.sources import back_end
from esstack.data.tables.streams import text_encoding, text_lines
from esstack.data.tables.table import Dialect
from esstack.ranking.builder import PipelineBuilder

TEMPLATES = ("template", "baseline", "synonyms")
"""Files whose text is recorded in place of their path."""


def make_record(builder: PipelineBuilder) -> dict[str, Any]:
    pipeline, settings = builder.pipeline, builder.settings
    infos = {stage.name: info for stage in pipeline.all_stages if (info := stage.model_info())}
    ranking = {name: value for name, value in settings.ranking().items() if name not in TEMPLATES}
    templates = {name: _text(path, settings) for name in TEMPLATES if (path := getattr(settings, name))}
    return {
        "esstack": version("esstack"),
        **pipeline.index.provenance(),
        "models": {
            stage: {"name": i.name, "weights_hash": i.weights_hash, "runtime": i.runtime}
            for stage, i in infos.items()
        },
        "settings": ranking,
        "llm_at_own_address": bool(settings.llm and settings.llm_server(back_end(settings.llm))),
        "own_stages": [type(stage).__name__ for stage in builder.own_stages],
        "templates": templates,
        "settings_hash": fingerprint([ranking, templates]),
    }


def _text(path: Path, settings: Settings) -> str:
    return "".join(text_lines(path, text_encoding(path, Dialect.of(settings, settings.locale)))).replace(
        "\r\n", "\n"
    )


def recorded_settings(record: Mapping[str, Any], present: Settings, scratch: Path) -> dict[str, Any]:
    """A results file must not decide where product text is sent, or which code is imported."""
    changes = {"stages": [], **record["settings"], **dict.fromkeys(TEMPLATES)}
    if changes["llm"] != present.llm:
        raise UsageError(f"That run used {changes['llm'] or 'no LLM'}. Set --llm alike to repeat it.")
    if record.get("llm_at_own_address") and not present.llm_server(back_end(changes["llm"])):
        raise UsageError(f"That run reached {changes['llm']} at an address of its own. Set llm_url too.")
    if changes["stages"] != present.stages:
        raise UsageError(
            f"That run had stages={','.join(changes['stages']) or 'none'}. Set that to repeat it."
        )
    given = present.model_fields_set & record["settings"].keys()
    if ignored := sorted(name for name in given if present.ranking()[name] != changes[name]):
        log.warning("A repeat takes the recorded settings, not your %s.", ", ".join(ignored))
    for name in record["templates"].keys() & TEMPLATES:
        changes[name] = scratch / f"{name}.json"
        changes[name].write_text(record["templates"][name], "utf-8")
    return changes


def check_same_inputs(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    def inputs(record: Mapping[str, Any]) -> dict[str, Any]:
        models = {f"the model of {stage}": model["weights_hash"] for stage, model in record["models"].items()}
        index = {"the index's data": record["data_hash"], "the index's recipe": record.get("recipe")}
        return index | models | {"your own stages": record.get("own_stages", [])}

    if changed := [name for name, value in inputs(recorded).items() if inputs(now).get(name) != value]:
        raise DataError(
            f"That run cannot be repeated: {' and '.join(changed)} changed since. Evaluate afresh."
        )
