"""Turns a spec such as `ollama:qwen3:4b` into a back end."""

import pkgutil
from collections.abc import Sequence

from esstack.core.errors import UsageError
from esstack.core.settings.sections import LlmSettings
from esstack.core.settings.sources import back_end
from esstack.models.llm.contracts import LlmBackend

# Named as text, so that only the chosen back end's library is imported.
BACKENDS = {
    "ollama": "esstack.models.llm.ollama_chat:OllamaChat",
    "anthropic": "esstack.models.llm.anthropic_chat:AnthropicChat",
    "openai": "esstack.models.llm.openai_chat:OpenAiChat",
    "local": "esstack.models.llm.local_model:LocalModel",
}


def open_backend(spec: str, settings: LlmSettings) -> LlmBackend:
    kind, _, model = spec.partition(":")
    if kind not in BACKENDS or not model.strip():
        forms = ", ".join(f"{name}:MODEL" for name in BACKENDS)
        raise UsageError(f"The LLM '{spec}' must name a back end and a model, as one of: {forms}.")
    check_one_server([spec], settings)
    backend: LlmBackend = pkgutil.resolve_name(BACKENDS[kind])(model.strip(), settings)
    return backend


def check_one_server(specs: Sequence[str], settings: LlmSettings) -> None:
    """One service's key must not go to another's address."""
    servers = {back_end(spec) for spec in [*specs, settings.llm] if spec} - {"local"}
    if settings.llm_url and len(servers) > 1:
        raise UsageError(
            f"llm_url is one address, but {' and '.join(sorted(servers))} need one each. Unset it, and use "
            "OLLAMA_HOST, OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        )
