"""What goes to a language model, what comes back, and what a back end must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from esstack.core import Usage

# Reasons for a fallback that mean the same on every back end.
TIME_OUT = "time-out"
CUT_OFF = "reply cut off"
REFUSED = "refused"
TOO_LONG = "prompt too long"
MALFORMED = "malformed reply"


@dataclass(frozen=True, slots=True)
class Permutation:
    """An answer that holds each item once, in any order."""

    items: tuple[str, ...]
    separator: str


@dataclass(frozen=True, slots=True)
class Choice:
    """An answer that is exactly one of the options."""

    options: tuple[str, ...]
    reasoning_tokens: int = 0
    """Room for the model to explain itself before it chooses."""


@dataclass(frozen=True, slots=True)
class Prompt:
    system: str
    user: str
    answer_tokens: int
    """Enough for the bare answer. A back end adds what its models need for reasoning."""
    form: Permutation | Choice | None = None
    """Enforced by the back ends that can; the caller checks the reply all the same."""

    def messages(self) -> list[dict[str, str]]:
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user}]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    usage: Usage = field(default_factory=Usage)
    failure: str | None = None
    """Why `text` is not to be trusted, in a few words."""
    latency_ms: float = 0.0
    """Kept in the cache, so that a second run still shows what the stage costs."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """Of each option of a `Choice`, where the back end gives them."""
    trace: str = ""
    """The reasoning that a `Choice` asked for."""


class LlmBackend(ABC):
    """Built from a model's name and the settings, and safe to call from several threads."""

    concurrency = 8
    """Its usual number of calls at once."""
    batch_size = 1
    identity: Mapping[str, object]
    """All that decides a reply besides the spec and the prompt: address, model version, options."""

    @abstractmethod
    def fits(self, prompt: Prompt) -> bool:
        """Whether the prompt and its reply fit the context."""

    @abstractmethod
    def complete(self, prompt: Prompt) -> Reply:
        """A fault of this one call is a reply with a `failure`. One that would hit every call is raised."""

    def complete_all(self, prompts: Sequence[Prompt]) -> list[Reply]:
        return [self.complete(prompt) for prompt in prompts]
