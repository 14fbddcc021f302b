"""What `esstack doctor` finds out."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from esstack.core.errors import EsstackError
from esstack.core.languages import LANGUAGE_NAMES
from esstack.core.settings import Settings
from esstack.core.settings.defaults import text_defaults
from esstack.index import capabilities
from esstack.index.builds import list_builds
from esstack.index.connection import Client, connect
from esstack.index.record import FORMAT
from esstack.models.compiled.store import MANIFEST_FILE, compiled_folder
from esstack.models.info import Kind
from esstack.models.loading import pick_device


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def check_up(settings: Settings) -> list[Check]:
    """Starts the local server if that is the one in use. Downloads no model and pays no LLM."""
    checks = []
    try:
        client = connect(settings)
        checks.append(
            Check("server", True, f"Elasticsearch {capabilities.version(client)} at {client.address}")
        )
    except EsstackError as error:
        checks.append(Check("server", False, str(error)))
    else:
        questions = {
            "licence": capabilities.licence,
            "native fusion": _fusion,
            "analyzers": _analyzers,
            "indices": _indices,
        }
        checks += [_check(name, partial(ask, client)) for name, ask in questions.items()]
    choices = text_defaults(settings, "products", ["us"])
    checks.append(_check("encoder", partial(_model, choices.encoder, "encoder", settings)))
    checks.append(_check("reranker", partial(_model, choices.reranker, "cross_encoder", settings)))
    checks.append(_check("llm", partial(check_llm, settings)))
    return checks


def _check(name: str, ask: Callable[[], str]) -> Check:
    try:
        return Check(name, True, ask())
    except EsstackError as error:
        return Check(name, False, str(error))


def _fusion(client: Client) -> str:
    reasons = {
        m: capabilities.why_no_native_fusion(client, capabilities.NO_INDEX, m) for m in ("rrf", "linear")
    }
    return "; ".join(
        f"{method}: " + (f"in Python ({why})" if why else "native") for method, why in reasons.items()
    )


def _analyzers(client: Client) -> str:
    answers = (
        f"{LANGUAGE_NAMES[language]} {'yes' if capabilities.has_analyzer(client, language) else 'no'}"
        for language in ("en", "es", "ja")
    )
    return f"in Python by default; the server's own, for analysis=server: {', '.join(answers)}"


def _indices(client: Client) -> str:
    records = [build.record for build in list_builds(client) if build.serving]
    listed = ", ".join(f"{r.name} ({r.products:,} products) in format {r.recipe.format}" for r in records)
    if outdated := [record.name for record in records if record.recipe.format < FORMAT]:
        return f"{listed}; `esstack upgrade --index {outdated[0]}` brings an index to format {FORMAT}"
    return listed or "none yet"


def _model(name: str, kind: Kind, settings: Settings) -> str:
    if name == "none":
        return "switched off"
    device = pick_device(settings.device)
    if device != "cpu" or settings.runtime == "torch":
        return f"{name}: sentence-transformers on {device}"
    manifest = compiled_folder(name, kind, settings) / MANIFEST_FILE
    if not manifest.exists():
        return f"{name}: not compiled yet; its first use fetches and compiles it"
    facts = json.loads(manifest.read_bytes())
    return f"{name}: " + (
        facts["info"]["runtime"] if "info" in facts else f"not compiled, as {facts['refused']}"
    )


def check_llm(settings: Settings) -> str:
    if not settings.llm:
        return "none set; --llm adds the stage"
    from esstack.models.llm.client import Llm
    from esstack.ranking.llm.stage import LlmReranker

    LlmReranker(Llm(settings.llm, settings), settings)
    return f"{settings.llm} is ready"
