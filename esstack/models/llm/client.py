"""A back end with the reply cache, the rate limit and the budget in front of it."""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Generic, TypeVar

from esstack.core import Product, Usage
from esstack.core.errors import UsageError
from esstack.core.files import fingerprint
from esstack.core.settings.sections import LlmSettings
from esstack.models.llm.budget import LlmBudget
from esstack.models.llm.cache import ReplyCache
from esstack.models.llm.contracts import MALFORMED, TOO_LONG, Choice, Prompt, Reply
from esstack.models.llm.product_text import llm_text
from esstack.models.llm.registry import open_backend
from esstack.models.llm.window import estimate_tokens

T = TypeVar("T")
Reader = Callable[[Prompt, Reply], T | None]

PRICED_TOKENS = 1_000_000


@dataclass(frozen=True)
class Answer(Generic[T]):
    """Holds either a `value` or a `failure`."""

    value: T | None
    usage: Usage
    failure: str | None = None
    cached: bool = False
    latency_ms: float = 0.0
    """Of the original call, if it is cached."""
    trace: str = ""
    """The reasoning that a `Choice` asked for."""


class Llm:
    def __init__(self, spec: str, settings: LlmSettings, budget: LlmBudget | None = None) -> None:
        self.spec, self._settings, self._budget = spec, settings, budget or LlmBudget()
        self._limiter = self._budget.limiter(spec, settings.llm_calls_per_minute)
        self._price = settings.llm_prices.get(spec)
        if settings.llm_budget is not None and self._price is None:
            raise UsageError(
                "llm_budget needs the price of a million tokens read and written. In esstack.toml: "
                f'llm_prices = {{ "{spec}" = [1.0, 5.0] }}, or [0, 0] if it is free.'
            )
        self._backend = open_backend(spec, settings)
        self._cache = ReplyCache(settings.home)
        self._batch_size = self._backend.batch_size
        self._concurrency = (
            1 if self._batch_size > 1 else settings.llm_concurrency or self._backend.concurrency
        )
        self._slots = threading.Semaphore(self._concurrency)

    def fits(self, prompt: Prompt) -> bool:
        return self._backend.fits(prompt)

    def text_of(self, product: Product) -> str:
        return llm_text(product, self._settings)

    def fitted(
        self,
        write: Callable[[str, Sequence[str]], Prompt],
        query: str,
        texts: Sequence[str],
        shortest: int = 1,
    ) -> Prompt | None:
        """Cuts the longest texts until the prompt fits. None if under `shortest` characters of each would be left."""

        def cut_to(length: int) -> Prompt:
            # The query is worth more than any one product, so it is the last to be cut.
            return write(query[: length * max(len(texts), 1)], [text[:length] for text in texts])

        longest = max(1, len(query), *map(len, texts))
        if self.fits(whole := cut_to(longest)):
            return whole
        fitting = bisect_left(
            range(shortest, longest), True, key=lambda length: not self.fits(cut_to(length))
        )
        return cut_to(shortest + fitting - 1) if fitting else None

    def cost(self, usage: Usage) -> float | None:
        """None unless `llm_prices` has this model."""
        if self._price is None:
            return None
        return (usage.input_tokens * self._price[0] + usage.output_tokens * self._price[1]) / PRICED_TOKENS

    def elapsed_ms(self, answers: Sequence[Answer[T]]) -> float:
        """About how long these calls took side by side."""
        times = [answer.latency_ms for answer in answers]
        return max([sum(times) / self._concurrency, *times])

    def ask(self, prompt: Prompt | None, parse: Callable[[str], T | None]) -> Answer[T]:
        """`parse` returns None for a reply that it rejects. Only the replies that it accepts are cached."""
        return self.ask_all([prompt], parse)[0]

    def ask_all(self, prompts: Sequence[Prompt | None], parse: Callable[[str], T | None]) -> list[Answer[T]]:
        return self._answers(prompts, lambda _, reply: parse(reply.text))

    def choose_all(self, prompts: Sequence[Prompt | None]) -> list[Answer[dict[str, float]]]:
        """For each `Choice`, the probability of every option: 1 and 0 where the back end gives none."""
        return self._answers(prompts, _probabilities)

    def _answers(self, prompts: Sequence[Prompt | None], read: Reader[T]) -> list[Answer[T]]:
        """None stands for a prompt that did not fit."""
        answers = iter(self._complete([prompt for prompt in prompts if prompt], read))
        return [next(answers) if prompt else Answer(None, Usage(), TOO_LONG) for prompt in prompts]

    def _complete(self, prompts: Sequence[Prompt], read: Reader[T]) -> list[Answer[T]]:
        keys = [fingerprint([self.spec, dict(self._backend.identity), asdict(each)]) for each in prompts]
        distinct = dict(zip(keys, prompts, strict=True))
        answers = {
            key: known for key, prompt in distinct.items() if (known := self._recall(key, prompt, read))
        }
        new = [(key, prompt) for key, prompt in distinct.items() if key not in answers]
        batches = [dict(new[at : at + self._batch_size]) for at in range(0, len(new), self._batch_size)]
        for answered in self._side_by_side(lambda batch: self._call(batch, read), batches):
            answers |= answered
        # A prompt that came twice was paid for once.
        first = {key: at for at, key in reversed(list(enumerate(keys)))}
        return [
            answers[key] if first[key] == at else replace(answers[key], usage=Usage(), latency_ms=0.0)
            for at, key in enumerate(keys)
        ]

    def _side_by_side(
        self, call: Callable[[dict[str, Prompt]], T], batches: Sequence[dict[str, Prompt]]
    ) -> list[T]:
        """After an error no call starts, and those in progress finish, so that their replies are kept."""
        if self._concurrency == 1 or len(batches) < 2:
            return [call(batch) for batch in batches]
        with ThreadPoolExecutor(self._concurrency, "esstack-llm-call") as pool:
            return list(pool.map(call, batches))

    def _recall(self, key: str, prompt: Prompt, read: Reader[T]) -> Answer[T] | None:
        known = self._cache.get(key) if self._settings.llm_cache else None
        if known is None or (value := read(prompt, known)) is None:
            return None
        return Answer(value, self._priced(known.usage), None, True, known.latency_ms, known.trace)

    def _call(self, batch: dict[str, Prompt], read: Reader[T]) -> dict[str, Answer[T]]:
        prompts = list(batch.values())
        with self._slots:
            self._limiter.wait()
            if self._price and any(self._price):
                self._budget.check(self._settings.llm_budget)
            started = time.perf_counter()
            replies = self._backend.complete_all(prompts)
            each_ms = (time.perf_counter() - started) * 1000 / len(prompts)
            self._budget.charge(
                sum(self.cost(_billed(*call)) or 0 for call in zip(prompts, replies, strict=True))
            )
        answers: dict[str, Answer[T]] = {}
        for (key, prompt), reply in zip(batch.items(), replies, strict=True):
            usage = self._priced(reply.usage)
            if reply.failure or (value := read(prompt, reply)) is None:
                answers[key] = Answer(None, usage, reply.failure or MALFORMED)
            else:
                self._cache.put(key, replace(reply, latency_ms=each_ms))
                answers[key] = Answer(value, usage, trace=reply.trace)
        return answers

    def _priced(self, usage: Usage) -> Usage:
        return replace(usage, cost=self.cost(usage))


def _billed(prompt: Prompt, reply: Reply) -> Usage:
    """A server that reports no tokens must not slip past the budget."""
    if reply.usage.input_tokens or not reply.text:
        return reply.usage
    return Usage(estimate_tokens(prompt.system + prompt.user), estimate_tokens(reply.trace + reply.text))


def _probabilities(prompt: Prompt, reply: Reply) -> dict[str, float] | None:
    if not isinstance(prompt.form, Choice):
        raise TypeError("choose_all takes prompts whose form is a Choice.")
    if reply.text not in prompt.form.options:
        return None
    return dict(reply.probabilities) or {each: float(each == reply.text) for each in prompt.form.options}
