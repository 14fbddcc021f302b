"""`listwise`: the model writes an order of several products at once."""

import re
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from esstack.core.settings.sections import LlmStageSettings
from esstack.models.llm.client import Answer, Llm
from esstack.models.llm.contracts import Permutation, Prompt
from esstack.models.llm.grader import SHORT_TITLE
from esstack.models.llm.thoughts import without_thoughts
from esstack.ranking.llm.method import GRADES, LlmScores, arrangements, rubric

RUBRIC = rubric("You rank products for a shop's search engine, in this order:", list(GRADES))
SEPARATOR = " > "
CHAIN = re.compile(r"\[[0-9]+\](?:\s*>\s*\[[0-9]+\])*")
EMPHASIS = str.maketrans("", "", "*`")


def order_prompt(query: str, texts: Sequence[str]) -> Prompt:
    markers = tuple(f"[{number}]" for number in range(1, len(texts) + 1))
    products = "\n".join(f"{marker} {text}" for marker, text in zip(markers, texts, strict=True))
    user = (
        f"Query: {query}\n\nProducts:\n{products}\n\nQuery: {query}\n"
        f"Rank all {len(texts)} products, best first. Reply only with their numbers on one line, "
        # Small models copy the example, so it must be one that harms nothing.
        "each once, for example: [1] > [2] > ..."
    )
    return Prompt(RUBRIC, user, len(SEPARATOR.join(markers)) + 1, Permutation(markers, SEPARATOR))


def parse_order(reply: str, count: int) -> list[int] | None:
    """The products' positions from 0, best first, or None unless the answer is a full permutation.

    The answer is the last chain that is long enough; one with a line to itself beats those inside prose.
    """
    text = without_thoughts(reply).translate(EMPHASIS)
    chains = [chain for chain in CHAIN.findall(text) if chain.count("[") >= count]
    lines = {line.strip().removesuffix(".") for line in text.splitlines()}
    candidates = [chain for chain in chains if chain in lines] or chains
    numbers = re.findall(r"[0-9]+", candidates[-1]) if candidates else []
    if sorted(numbers) != sorted(str(number) for number in range(1, count + 1)):
        return None
    return [int(number) - 1 for number in numbers]


class Listwise:
    blend = 1.0  # It has seen the incoming order already.

    def __init__(self, llm: Llm, settings: LlmStageSettings) -> None:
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
            prompts = [self._llm.fitted(order_prompt, query, [texts[at] for at in w]) for w in windows]
            calls.append(ask_all(prompts))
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
