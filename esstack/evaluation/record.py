"""What a result records of how it was made, so that it can be told from another and be run again."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError
from esstack.core.files import fingerprint
from esstack.core.settings import Settings, back_end
from esstack.data.tables.streams import text_encoding, text_lines
from esstack.data.tables.table import Dialect
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.retrievers import DenseRetriever

TEMPLATES = ("template", "baseline", "synonyms")
"""Files whose text is recorded in place of their path."""


def make_record(pipeline: Pipeline, settings: Settings) -> dict[str, Any]:
    infos = {r.name: r.encoder.info for r in pipeline.retrievers if isinstance(r, DenseRetriever)}
    infos |= {r.name: r.model.info for r in pipeline.rerankers if isinstance(r, CrossEncoderReranker)}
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
        "templates": templates,
        "settings_hash": fingerprint([ranking, templates]),
    }


def _text(path: Path, settings: Settings) -> str:
    return "".join(text_lines(path, text_encoding(path, Dialect.of(settings, settings.locale)))).replace(
        "\r\n", "\n"
    )


def recorded_settings(record: Mapping[str, Any], scratch: Path) -> dict[str, Any]:
    paths: dict[str, Path | None] = dict.fromkeys(TEMPLATES)
    for name in TEMPLATES:
        if name in record["templates"]:
            path = paths[name] = scratch / f"{name}.json"
            path.write_text(record["templates"][name], "utf-8")
    return {**record["settings"], **paths}


def check_same_inputs(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    def inputs(record: Mapping[str, Any]) -> dict[str, Any]:
        models = {f"the model of {stage}": model["weights_hash"] for stage, model in record["models"].items()}
        return {"the index's data": record["data_hash"], "the index's recipe": record.get("recipe"), **models}

    if changed := [name for name, value in inputs(recorded).items() if inputs(now).get(name) != value]:
        raise DataError(
            f"That run cannot be repeated: {' and '.join(changed)} changed since. Evaluate afresh."
        )
