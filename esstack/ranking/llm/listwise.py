"""`listwise`: the model writes an order of several products at once."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from esstack.core.settings import Settings
from esstack.models.llm.client import Answer, Llm
from esstack.models.llm.contracts import Prompt
from esstack.ranking.llm.method import SHORT_TITLE, LlmScores, answered, arrangements, fitted
from esstack.ranking.llm.order_prompt import order_prompt, parse_order


class Listwise:
    blend = 1.0  # It has seen the incoming order already.

    def __init__(self, llm: Llm, settings: Settings) -> None:
        self._llm, self._shuffles = llm, settings.llm_shuffles
        self._window = min(settings.llm_window, settings.llm_depth)

    def smallest_prompt(self) -> Prompt:
        return order_prompt(SHORT_TITLE, [SHORT_TITLE] * self._window)

    def assess(self, query: str, texts: Sequence[str]) -> LlmScores:
        """The score is the mean place over the shuffles, which go through each window side by side."""
        count, size = len(texts), min(self._window, len(texts))
        orders = arrangements(range(count), self._shuffles, query)
        ask_all = partial(self._llm.ask_all, parse=partial(parse_order, count=size))
        calls: list[list[Answer[list[int]]]] = []
        for start in window_starts(count, size):
            windows = [order[start : start + size] for order in orders]
            prompts = [fitted(order_prompt, query, [texts[at] for at in w], self._llm.fits) for w in windows]
            calls.append(answered(prompts, ask_all))
            for order, window, answer in zip(orders, windows, calls[-1], strict=True):
                order[start : start + size] = [window[at] for at in answer.value or range(size)]
        # A window that failed is harmless in the incoming order, but leaves a shuffled one at random.
        counted = [
            order
            for shuffle, order in enumerate(orders)
            if (all if shuffle else any)(answers[shuffle].value for answers in calls)
        ]
        scores = {at: 1 - fmean(o.index(at) for o in counted) / (count - 1) for at in range(count) if counted}
        answers = [answer for answers in calls for answer in answers]
        return LlmScores(scores, answers, sum(map(self._llm.elapsed_ms, calls)))


def window_starts(count: int, size: int) -> list[int]:
    """From the bottom up and overlapping by half, so that the best half of a window can rise to the top."""
    return [*range(count - size, 0, -(size // 2)), 0]
