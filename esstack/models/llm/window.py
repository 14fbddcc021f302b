"""The context of a model whose tokenizer is on a server."""

import math
import re
from dataclasses import dataclass

from esstack.models.llm.choices import WRAPPER_TOKENS
from esstack.models.llm.contracts import Choice, Prompt

TEMPLATE_TOKENS = 64  # Role markers and the like, which the server adds.
ORDINARY_WORD = re.compile(r" ?(?<![A-Za-z])([A-Za-z][a-z]{0,13})(?![A-Za-z])")


def estimate_tokens(text: str) -> int:
    """Errs high: three letters of an ordinary word make a token, and so does every other byte.

    No tokenizer needs more than a token a byte, and Japanese, digits and model codes come close to that.
    """
    words = sum(math.ceil(len(word) / 3) for word in ORDINARY_WORD.findall(text))
    return words + len(ORDINARY_WORD.sub("", text).encode())


@dataclass(frozen=True)
class ContextWindow:
    tokens: int
    spare: int
    """What the model may write besides the answer."""

    @classmethod
    def for_reasoning(cls, tokens: int) -> "ContextWindow":
        return cls(tokens, tokens // 4)

    def reply_tokens(self, prompt: Prompt) -> int:
        around = WRAPPER_TOKENS + prompt.form.reasoning_tokens if isinstance(prompt.form, Choice) else 0
        return prompt.answer_tokens + around + self.spare

    def fits(self, prompt: Prompt) -> bool:
        read = TEMPLATE_TOKENS + estimate_tokens(prompt.system) + estimate_tokens(prompt.user)
        return read + self.reply_tokens(prompt) <= self.tokens
