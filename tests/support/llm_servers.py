"""Strict stand-ins for the Anthropic, OpenAI and Ollama APIs, on loopback."""

import json
import threading
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "ranker"
KEY = "sk-test-0123456789"
INPUT_TOKENS, OUTPUT_TOKENS = 120, 9
LONGEST_REPLY = 16_384
HANG, DROP = "hang", "drop"


@dataclass
class Says:
    text: str | None
    stop: str = "done"  # Or "length", or "refusal".
    logprobs: list | None = None


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


class MockLlm:
    """Answers chats from `script`, whose last entry repeats, and records their bodies in `chats`.

    An entry may be a function of the chat's body.
    """

    def __init__(self):
        self.script = deque([Says("[2] > [3] > [1]")])
        self.chats, self.headers = [], []
        self.key, self.model = KEY, MODEL
        self.look_up = None  # Replaces the answer to a model look-up.
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.base_path}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def will(self, *answers):
        self.script = deque(answers)

    def answer(self, path, headers, body):
        self.headers.append(headers)
        given = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return self.error(401, f"Incorrect API key provided: {given}")
        if path != self.chat_path:
            return self.look_up or self.describe(path, body) or Raw(404, "404 page not found")
        if body["model"] != self.model:
            return self.error(404, f"model: {body['model']}")
        if early := self.check(body):
            return early
        self.chats.append(body)
        answer = self.script.popleft() if len(self.script) > 1 else self.script[0]
        answer = answer(body) if callable(answer) else answer
        return Raw(200, self.completion(answer)) if isinstance(answer, Says) else answer

    def error(self, status, message):
        return Raw(status, self.error_body(message), {"retry-after-ms": "1"})

    def check_fields(self, body, required, optional=()):
        wrong = (set(required) - set(body)) | (set(body) - {*required, *optional})
        return self.error(400, f"Missing or unknown: {sorted(wrong)}") if wrong else None


class MockAnthropic(MockLlm):
    kind, base_path, chat_path = "anthropic", "", "/v1/messages"

    def error_body(self, message):
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def describe(self, path, body):
        name = path.removeprefix("/v1/models/")
        if name == self.model:
            return Raw(200, {"type": "model", "id": name})
        return self.error(404, f"model: {name}") if name != path else None

    def check(self, body):
        if "anthropic-version" not in self.headers[-1] or any(
            m["role"] == "system" for m in body["messages"]
        ):
            return self.error(400, "No version, or a system role among the messages")
        if body.get("max_tokens", 0) > LONGEST_REPLY:
            excess = f"max_tokens: {body['max_tokens']} > {LONGEST_REPLY}"
            return self.error(
                400, f"{excess}, which is the maximum allowed number of output tokens for {MODEL}"
            )
        return self.check_fields(body, ["model", "messages", "max_tokens"], ["system", "output_config"])

    def completion(self, says):
        thought = {"type": "thinking", "thinking": "[1] > [2] > [3]", "signature": "s"}
        return {
            "type": "message",
            "role": "assistant",
            "content": [thought] + ([{"type": "text", "text": says.text}] if says.text else []),
            "stop_reason": {"done": "end_turn", "length": "max_tokens", "refusal": "refusal"}[says.stop],
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }


class MockOpenAi(MockLlm):
    kind, base_path, chat_path = "openai", "/v1", "/v1/chat/completions"
    reasons = False  # Behave as a reasoning model does.
    thinks_for = 64  # Tokens.

    def error_body(self, message):
        return {"error": {"message": message, "type": "invalid_request_error"}}

    def describe(self, path, body):
        return Raw(200, {"object": "list", "data": [{"id": MODEL}]}) if path == "/v1/models" else None

    def check(self, body):
        for name in ("max_tokens", "temperature", "logprobs"):
            if self.reasons and name in body:
                return self.error(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        limit = "max_completion_tokens" if self.reasons else "max_tokens"
        if body.get(limit, 0) > LONGEST_REPLY:
            most = f"This model supports at most {LONGEST_REPLY} completion tokens"
            return self.error(400, f"{limit} is too large: {body[limit]}. {most}.")
        if self.reasons and body.get(limit, LONGEST_REPLY) < self.thinks_for:
            cause = "max_tokens or model output limit was reached"
            return self.error(400, f"Could not finish the message because {cause}.")
        return self.check_fields(
            body, ["model", "messages", limit], ["temperature", "response_format", "logprobs", "top_logprobs"]
        )

    def completion(self, says):
        message = {
            "role": "assistant",
            "content": says.text,
            "refusal": "No." if says.stop == "refusal" else None,
        }
        return {
            "choices": [
                {
                    "message": message,
                    "finish_reason": "length" if says.stop == "length" else "stop",
                    "logprobs": says.logprobs and {"content": says.logprobs},
                }
            ],
            "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
        }


class MockOllama(MockLlm):
    kind, base_path, chat_path = "ollama", "", "/api/chat"
    architecture, context_length = "llama", 8192
    load = Raw(200, {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "load"})

    def error_body(self, message):
        return {"error": message}

    def describe(self, path, body):
        if path != "/api/show":
            return None
        if body["model"] != self.model:
            return self.error(404, f"model '{body['model']}' not found")
        info = {
            "general.architecture": self.architecture,
            f"{self.architecture}.context_length": self.context_length,
        }
        return Raw(200, {"model_info": info, "capabilities": ["completion"]})

    def check(self, body):
        if not body["messages"]:
            return self.load
        if self.architecture == "gptoss" and body.get("think") is False and "format" in body:
            return Raw(200, self.completion(Says("")))
        return self.check_fields(
            body,
            ["model", "messages", "options", "stream"],
            ["think", "truncate", "shift", "format", "logprobs", "top_logprobs"],
        )

    def completion(self, says):
        return {
            "message": {"role": "assistant", "content": says.text or "", "thinking": "[1] > [2] > [3]"},
            "done": True,
            "done_reason": "length" if says.stop == "length" else "stop",
            "prompt_eval_count": INPUT_TOKENS,
            "eval_count": OUTPUT_TOKENS,
            "logprobs": says.logprobs,
        }


def obliging_ollama():
    """Answers in whatever form is asked for, and picks among options by the length of the prompt."""

    def reply(chat):
        form, length = chat.get("format") or {}, len(chat["messages"][-1]["content"])
        if "enum" in form:
            return Says(json.dumps(form["enum"][length % len(form["enum"])]))
        fields = {
            name: part.get("enum", ["It fits."])[0] for name, part in form.get("properties", {}).items()
        }
        return Says(json.dumps(fields) if fields else "flask")

    mock = MockOllama()
    mock.key, mock.model = None, "qwen3:4b"
    mock.will(reply)
    return closing(mock)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server.mock
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        answer = mock.answer(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        if answer == HANG:
            mock.closing.wait()
        if answer in (HANG, DROP):
            return
        is_text = isinstance(answer.body, str)
        data = (answer.body if is_text else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        usual = {"content-type": "text/html" if is_text else "application/json", "content-length": len(data)}
        for name, value in (usual | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *args):
        pass
