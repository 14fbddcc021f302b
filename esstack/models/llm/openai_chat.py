"""`openai:MODEL`: OpenAI, or any server with its chat API."""

from typing import Any

from esstack.core import Usage
from esstack.core.progress import log
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.choices import TOP_TOKENS, schema_of, unwrapped
from esstack.models.llm.contracts import CUT_OFF, REFUSED, Choice, Prompt, Reply
from esstack.models.llm.service import SdkService

HOME_URL = "https://api.openai.com/v1"
FAILURES = {"length": CUT_OFF, "content_filter": REFUSED}
PROBE = Prompt("Be brief.", "Say OK.", answer_tokens=16)


class OpenAiChat(SdkService):
    kind = "openai"
    title = "The OpenAI API"
    missing_model = "Check the model's name, and that llm_url, if set, ends in /v1."

    def __init__(self, model: str, settings: LlmSettings) -> None:
        self._rejected: frozenset[str] = frozenset()
        super().__init__(model, settings, HOME_URL)
        self.identity = {**self.identity, "temperature": 0}

    def _reply(self, prompt: Prompt, limit: int) -> Reply:
        response = self._create(prompt, limit)
        choice, counts = response.choices[0], response.usage
        usage = Usage(counts.prompt_tokens or 0, counts.completion_tokens or 0) if counts else Usage()
        failure = REFUSED if choice.message.refusal else FAILURES.get(choice.finish_reason)
        reply = Reply(_text(choice.message.content), usage, failure)
        return unwrapped(prompt, reply, choice.logprobs.content if choice.logprobs else None)

    def _create(self, prompt: Prompt, limit: int) -> Any:
        """Other servers know only `max_tokens`; OpenAI's reasoning models reject it, and `temperature`."""
        rejected = self._rejected
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in rejected else "max_tokens": limit
        }
        if "temperature" not in rejected:
            options["temperature"] = 0
        if "logprobs" not in rejected and isinstance(prompt.form, Choice):
            options |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
        if "response_format" not in rejected and (schema := schema_of(prompt)):
            named_schema = {"name": "answer", "strict": True, "schema": schema}
            options["response_format"] = {"type": "json_schema", "json_schema": named_schema}
        try:
            return self._client.chat.completions.create(
                model=self._model, messages=prompt.messages(), **options
            )
        except (
            self._sdk.BadRequestError,
            self._sdk.PermissionDeniedError,
            self._sdk.UnprocessableEntityError,
        ) as error:
            unsupported = "unsupported" in error.message.lower()
            named = {name for name in ("max_tokens", "temperature") if unsupported and name in error.message}
            # Servers word their lack of these in many ways, and a reply can be read without them.
            named |= {
                name for name in ("logprobs", "response_format") if name in options and name in error.message
            }
            if named <= rejected:
                raise
            self._rejected |= named
            return self._create(prompt, limit)

    def _look_up(self, models: Any) -> None:
        try:
            listed = models.list().data
        except self._sdk.APIStatusError as error:
            if error.status_code in (403, 404, 405):
                return  # No list here, or none for this key: the first query will tell.
            raise
        except (ValueError, AttributeError):
            return  # A list in another format.
        if {self._model, f"{self._model}:latest"} & {entry.id for entry in listed or ()}:
            return
        # Aliases and deployments are not listed, so ask the model itself. A wrong name costs nothing.
        self._create(PROBE, PROBE.answer_tokens)
        log.warning("%s answers to '%s' but does not list it.", self._address, self._model)


def _text(content: str | list[dict[str, Any]] | None) -> str:
    """Some servers send a reasoning model's reply as a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""
