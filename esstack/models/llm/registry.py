"""Turns a spec such as `ollama:qwen3:4b` into a back end."""

import pkgutil

from esstack.errors import UsageError
from esstack.models.llm.contracts import Backend
from esstack.settings import Settings

# Named as text, so that only the chosen back end's library is imported.
BACKENDS = {
    "ollama": "esstack.models.llm.ollama_chat:OllamaChat",
    "anthropic": "esstack.models.llm.anthropic_chat:AnthropicChat",
    "openai": "esstack.models.llm.openai_chat:OpenAiChat",
    "local": "esstack.models.llm.local_model:LocalModel",
}


def open_backend(spec: str, settings: Settings) -> Backend:
    kind, _, model = spec.partition(":")
    if kind not in BACKENDS or not model.strip():
        forms = ", ".join(f"{name}:MODEL" for name in BACKENDS)
        raise UsageError(f"The LLM '{spec}' must name a back end and a model, as one of: {forms}.")
    backend: Backend = pkgutil.resolve_name(BACKENDS[kind])(model.strip(), settings)
    return backend
