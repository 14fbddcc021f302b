"""`anthropic:MODEL`."""

from typing import Any

from esstack.core import Usage
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.choices import schema_of, unwrapped
from esstack.models.llm.contracts import CUT_OFF, REFUSED, Prompt, Reply
from esstack.models.llm.service import SdkService

HOME_URL = "https://api.anthropic.com"
FAILURES = {"end_turn": None, "stop_sequence": None, "refusal": REFUSED}  # Any other stop came too early.


class AnthropicChat(SdkService):
    kind = "anthropic"
    title = "Anthropic"
    missing_model = "Check the model's name, and that llm_url, if set, does not end in /v1."

    def __init__(self, model: str, settings: LlmSettings) -> None:
        super().__init__(model, settings, HOME_URL)

    def _reply(self, prompt: Prompt, limit: int) -> Reply:
        schema = schema_of(prompt)
        form = {"type": "json_schema", "schema": self._sdk.transform_schema(schema)} if schema else None
        message = self._client.messages.create(
            model=self._model,
            system=prompt.system,
            messages=[{"role": "user", "content": prompt.user}],
            max_tokens=limit,
            output_config={"format": form} if form else self._sdk.omit,
        )
        text = "".join(block.text for block in message.content if block.type == "text")
        usage = Usage(message.usage.input_tokens or 0, message.usage.output_tokens or 0)
        return unwrapped(prompt, Reply(text, usage, FAILURES.get(message.stop_reason, CUT_OFF)))

    def _look_up(self, models: Any) -> None:
        try:
            models.retrieve(self._model)
        except self._sdk.APIStatusError as error:
            # A gateway may have no look-up; Anthropic's own 404 names the model.
            unknown_model = error.status_code == 404 and f"model: {self._model}" in error.message
            if unknown_model or error.status_code not in (403, 404, 405):
                raise
