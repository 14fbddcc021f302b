"""`anthropic:MODEL`."""

from esstack.core import Usage
from esstack.core.errors import import_extra
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.choices import schema_of, unwrapped
from esstack.models.llm.contracts import CUT_OFF, REFUSED, LlmBackend, Prompt, Reply
from esstack.models.llm.service import CallFailed, LlmService
from esstack.models.llm.window import ContextWindow

HOME_URL = "https://api.anthropic.com"
FAILURES = {"end_turn": None, "stop_sequence": None, "refusal": REFUSED}  # Any other stop came too early.


class AnthropicChat(LlmBackend):
    def __init__(self, model: str, settings: LlmSettings) -> None:
        self._sdk = import_extra("anthropic", "anthropic")
        self._model = model
        self._service = LlmService(
            "Anthropic",
            settings.llm_server("anthropic") or HOME_URL,
            model,
            prefix="ANTHROPIC",
            missing_model="Check the model's name, and that llm_url, if set, does not end in /v1.",
        )
        self._client = self._sdk.Anthropic(
            **self._service.sdk_options(self._sdk, HOME_URL, settings.llm_timeout)
        )
        self._window = ContextWindow.for_reasoning(settings.llm_context)
        self.identity = {"address": self._service.address, "window": self._window}
        self._service.check(self._look_up, settings.llm_timeout)

    def fits(self, prompt: Prompt) -> bool:
        return self._window.fits(prompt)

    def complete(self, prompt: Prompt) -> Reply:
        schema = schema_of(prompt)
        form = {"type": "json_schema", "schema": self._sdk.transform_schema(schema)} if schema else None
        try:
            with self._service.sdk_faults(self._sdk):
                message = self._client.messages.create(
                    model=self._model,
                    system=prompt.system,
                    messages=[{"role": "user", "content": prompt.user}],
                    max_tokens=self._window.reply_tokens(prompt),
                    output_config={"format": form} if form else self._sdk.omit,
                )
                text = "".join(block.text for block in message.content if block.type == "text")
                usage = Usage(message.usage.input_tokens or 0, message.usage.output_tokens or 0)
                return unwrapped(prompt, Reply(text, usage, FAILURES.get(message.stop_reason, CUT_OFF)))
        except CallFailed as failure:
            return Reply(failure=str(failure))

    def _look_up(self, timeout: float) -> None:
        models = self._client.with_options(timeout=timeout, max_retries=0).models
        with self._service.sdk_faults(self._sdk):
            try:
                models.retrieve(self._model)
            except self._sdk.APIStatusError as error:
                # A gateway may have no look-up; Anthropic's own 404 names the model.
                unknown_model = error.status_code == 404 and f"model: {self._model}" in error.message
                if unknown_model or error.status_code not in (403, 404, 405):
                    raise
