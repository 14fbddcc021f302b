"""A model whose every reply a test decides, behind the real client."""

from esstack.core import Usage
from esstack.models.llm.contracts import LlmBackend, Reply
from esstack.models.llm.registry import BACKENDS

SPEC = "scripted:model"
USAGE = Usage(100, 2)


class Scripted(LlmBackend):
    concurrency = 1

    def __init__(self, monkeypatch):
        self.identity, self.prompts = {}, []
        self.reply = lambda prompt: ""
        self.room = 100_000  # Characters.
        monkeypatch.setitem(BACKENDS, "scripted", f"{__name__}:opened")
        monkeypatch.setitem(globals(), "opened", lambda *_: self)

    def fits(self, prompt):
        return len(prompt.user) <= self.room

    def complete(self, prompt):
        self.prompts.append(prompt)
        reply = self.reply(prompt)
        return reply if isinstance(reply, Reply) else Reply(reply, USAGE)
