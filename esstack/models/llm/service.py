"""A model behind HTTP: its address, its key, and which of its faults stop a run."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar
from urllib.parse import urlsplit

from esstack.core.errors import ModelError, UsageError, import_extra
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.contracts import CUT_OFF, REFUSED, TIME_OUT, TOO_LONG, LlmBackend, Prompt, Reply
from esstack.models.llm.window import ContextWindow

LOOK_UP_SECONDS = 10
NO_KEY = "no-key"  # The SDKs insist on a key, which a user's own server may not want.

OVERFLOW = re.compile(
    r"context.(length|size|window)|too (long|large)|input (length|tokens exceed)", re.IGNORECASE
)
REPLY_LIMIT = re.compile(r"supports at most \d+ completion tokens|maximum allowed number of output tokens")
RAN_OUT = "model output limit was reached"  # OpenAI's reasoning models may say so with a 400.
FILTERED = re.compile(r"content.(filter|policy|management)|invalid_prompt", re.IGNORECASE)


class CallFailed(Exception):
    """One call failed and the next may not. The message is the reason for the fallback."""


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):  # The HTTP library would quote it in its own error.
        raise UsageError(f"{variable} holds characters that no key has. Set it again.")
    return key


class LlmService(LlmBackend):
    kind: ClassVar[str]
    """As in a spec. In capitals, it starts the service's variables."""
    title: ClassVar[str]
    missing_model: ClassVar[str]
    """The fix for an unknown `{model}`."""
    _window: ContextWindow

    def __init__(self, model: str, url: str) -> None:
        self._model = model
        self._key_variable = f"{self.kind.upper()}_API_KEY"
        self._key = read_key(self._key_variable)
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not url.isprintable():
            raise UsageError(
                f"The address for {self.title} must be a URL, such as http://localhost:8000. Set llm_url."
            )
        self._secrets = [secret for secret in (self._key, parts.password, parts.query) if secret]
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._where = f"{self.title} at {self._address}"

    def fits(self, prompt: Prompt) -> bool:
        return self._window.fits(prompt)

    def complete(self, prompt: Prompt) -> Reply:
        try:
            with self._faults():
                return self._reply(prompt, self._window.reply_tokens(prompt))
        except CallFailed as failure:
            return Reply(failure=str(failure))

    @abstractmethod
    def _reply(self, prompt: Prompt, limit: int) -> Reply:
        """One call, in which the model may write `limit` tokens."""

    @abstractmethod
    def _faults(self) -> AbstractContextManager[None]:
        """Turns the client library's errors into a `CallFailed` or a `ModelError`."""

    def rejection(self, status: int, message: str) -> CallFailed | ModelError:
        if status == 401:  # Not quoted: servers echo part of the key here.
            return ModelError.impersonal(
                f"{self._where} rejected the key (HTTP 401). Check {self._key_variable}."
            )
        if status == 404:
            return ModelError.impersonal(
                f"{self._where} has no model '{self._model}', or the address is wrong (HTTP 404). "
                f"{self.missing_model.format(model=self._model)}"
            )
        if REPLY_LIMIT.search(message):
            return ModelError(
                f"'{self._model}' cannot write a quarter of llm_context ({self._quote(message)}). Lower llm_context."
            )
        if RAN_OUT in message:
            return CallFailed(CUT_OFF)
        if status == 413 or (status != 429 and OVERFLOW.search(message)):
            return CallFailed(TOO_LONG)
        if FILTERED.search(message):
            return CallFailed(REFUSED)
        if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in message:
            return CallFailed(f"HTTP {status}")
        return self.stopped(f"HTTP {status}: {message}")

    def stopped(self, cause: str) -> ModelError:
        return ModelError(
            f"{self._where} cannot run '{self._model}' ({self._quote(cause)}). "
            f"Check the model's name, llm_url, {self._key_variable} and the account.",
            loggable=f"{self._where} rejected a request for '{self._model}'.",
        )

    def unreachable(self, cause: str) -> ModelError:
        return ModelError.impersonal(
            f"Cannot reach {self._where} ({self._quote(cause)}). Start it, or correct llm_url."
        )

    def foreign_reply(self) -> ModelError:
        return ModelError.impersonal(
            f"{self._where} answered, but not in that API's format. Correct llm_url."
        )

    def _quote(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]


class SdkService(LlmService):
    """The Anthropic and OpenAI clients take the same arguments, and raise the same errors."""

    def __init__(self, model: str, settings: LlmSettings, home_url: str) -> None:
        self._sdk = import_extra(self.kind, self.kind)
        url = settings.llm_server(self.kind) or home_url
        super().__init__(model, url)
        if not self._key and self._address == home_url:
            raise UsageError(
                f"{self._where} needs a key. Set {self._key_variable}, or llm_url for another server."
            )
        self._client = self._sdk.Client(
            api_key=self._key or NO_KEY,
            base_url=url,
            timeout=settings.llm_timeout,
            # A redirect would take the prompt to a server that the user did not name.
            http_client=self._sdk.DefaultHttpxClient(follow_redirects=False),
        )
        self._window = ContextWindow.for_reasoning(settings.llm_context)
        self.identity = {"address": self._address, "window": self._window}
        self._check(min(settings.llm_timeout, LOOK_UP_SECONDS))

    def _check(self, timeout: float) -> None:
        """Before the first prompt. A busy service may recover; a silent one would stall every call."""
        models = self._client.with_options(timeout=timeout, max_retries=0).models
        try:
            with self._faults():
                self._look_up(models)
        except CallFailed as failure:
            if str(failure) == TIME_OUT:
                raise self.unreachable(TIME_OUT) from None

    @abstractmethod
    def _look_up(self, models: Any) -> None:
        """Raises if the service says that it has no such model."""

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APITimeoutError:
            raise CallFailed(TIME_OUT) from None
        except self._sdk.APIConnectionError as error:
            if type(error.__cause__).__name__ == "ConnectError":
                raise self.unreachable(str(error.__cause__)) from None
            raise CallFailed("connection lost") from None
        except self._sdk.APIStatusError as error:
            raise self.rejection(error.status_code, error.message) from None
        except (ValueError, TypeError, AttributeError, LookupError):  # They do not validate a 200's body.
            raise self.foreign_reply() from None
