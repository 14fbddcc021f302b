"""`ollama:MODEL`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import ollama

from esstack.core import Usage
from esstack.core.errors import UsageError
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.choices import TOP_TOKENS, schema_of, unwrapped
from esstack.models.llm.contracts import CUT_OFF, TIME_OUT, Choice, Prompt, Reply
from esstack.models.llm.service import LOOK_UP_SECONDS, CallFailed, LlmService
from esstack.models.llm.window import ContextWindow

PROSE_TOKENS = 128  # A sentence or two around the answer. Small models would otherwise ramble for minutes.
CHARACTERS_PER_TOKEN = 3
ALWAYS_THINKING = ("gptoss", "gpt-oss")  # Told not to, they answer a schema with nothing.


class OllamaChat(LlmService):
    kind = "ollama"
    title = "Ollama"
    missing_model = "Run: ollama pull {model}"
    concurrency = 2  # By default it answers one call at a time, and the others wait against their time-out.

    def __init__(self, model: str, settings: LlmSettings) -> None:
        host = settings.llm_server("ollama")
        try:
            self._client = ollama.Client(
                host,
                timeout=httpx.Timeout(settings.llm_timeout, connect=LOOK_UP_SECONDS),
                follow_redirects=False,
            )
        except (ValueError, httpx.InvalidURL):
            raise UsageError(
                "Ollama's address must be like localhost:11434. Set OLLAMA_HOST or llm_url."
            ) from None
        # With the scheme and port that the client filled in.
        super().__init__(model, str(self._client._client.base_url))
        try:
            with self._faults():
                shown = self._client.show(model)
        except CallFailed as failure:
            raise self.unreachable(str(failure)) from None
        self._window = _window(shown, settings.llm_context)
        always_thinks = (shown.modelinfo or {}).get("general.architecture") in ALWAYS_THINKING
        self._think = "low" if always_thinks else False
        self._options = {"temperature": 0, "seed": 1, "num_ctx": self._window.tokens}
        self.identity = {
            "address": self._address,
            "version": shown.modified_at,
            "window": self._window,
            **self._options,
        }
        if settings.threads:
            self._options["num_thread"] = settings.threads
        self._load()

    def _reply(self, prompt: Prompt, limit: int) -> Reply:
        response = self._chat(prompt.messages(), _form(prompt), num_predict=limit)
        usage = Usage(response.prompt_eval_count or 0, response.eval_count or 0)
        whole = response.done and response.done_reason != "length"
        reply = Reply(response.message.content or "", usage, None if whole else CUT_OFF)
        return unwrapped(prompt, reply, response.logprobs)

    def _load(self) -> None:
        """A chat with no messages loads the model: one that is too big fails now, and no query is charged."""
        with suppress(CallFailed), self._faults():  # A busy server loads it with the first query.
            try:
                self._chat([], {})
            except ollama.ResponseError as error:
                if error.status_code == 500:
                    raise self.stopped(str(error.error)) from None
                raise

    def _chat(
        self, messages: list[dict[str, str]], form: dict[str, Any], **options: Any
    ) -> ollama.ChatResponse:
        # `Client.chat` cannot send `truncate` and `shift`, and without them Ollama drops text silently.
        body = {
            "model": self._model,
            "messages": messages,
            "options": self._options | options,
            "stream": False,
            "think": self._think,
            "truncate": False,
            "shift": False,
            **form,
        }
        return self._client._request(ollama.ChatResponse, "POST", "/api/chat", json=body)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except ollama.ResponseError as error:
            raise self.rejection(error.status_code, str(error.error)) from None
        except ConnectionError:
            raise self.unreachable("is `ollama serve` running, and OLLAMA_HOST right?") from None
        except httpx.TimeoutException:
            raise CallFailed(TIME_OUT) from None
        except httpx.RequestError:
            raise CallFailed("connection lost") from None
        except (ValueError, TypeError, AttributeError):
            raise self.foreign_reply() from None


def _form(prompt: Prompt) -> dict[str, Any]:
    schema = schema_of(prompt)
    if schema is None or not isinstance(prompt.form, Choice):
        return {}
    if prompt.form.reasoning_tokens:  # Ollama enforces lengths: a model can neither skip it nor ramble.
        longest = prompt.form.reasoning_tokens * CHARACTERS_PER_TOKEN
        schema["properties"]["reasoning"] |= {"minLength": longest // 10, "maxLength": longest}
    else:  # It also takes a bare string, which is a third of the tokens to write.
        schema = schema["properties"]["answer"]
    return {"format": schema, "logprobs": True, "top_logprobs": TOP_TOKENS}


def _window(shown: ollama.ShowResponse, wanted: int) -> ContextWindow:
    info = shown.modelinfo or {}
    tokens = min(wanted, info.get(f"{info.get('general.architecture')}.context_length") or wanted)
    may_think = "thinking" in (shown.capabilities or ())  # Not all of them can be told not to.
    return ContextWindow.for_reasoning(tokens) if may_think else ContextWindow(tokens, PROSE_TOKENS)
