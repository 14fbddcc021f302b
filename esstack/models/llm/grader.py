"""Has a model label one product for one query. The LLM stage, the judge and a teacher all ask this way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from esstack.models.llm.client import Answer, Llm
from esstack.models.llm.contracts import Choice, Prompt

SHORT_TITLE = "steel water bottle with lid"


@dataclass(frozen=True)
class Grader:
    llm: Llm
    instructions: Callable[[Sequence[str]], str]
    """From the labels, in the order that they are to be listed."""
    question: str
    """Has `{labels}` in it."""
    answer_tokens: int
    reasoning_tokens: int = 0
    item: str = "Product"

    def grade(self, pairs: Iterable[tuple[Sequence[str], str, str]]) -> list[Answer[dict[str, float]]]:
        """For each (labels, query, text), the probability of every label."""
        prompts = [
            self.llm.fitted(partial(self.prompt, labels), query, [text]) for labels, query, text in pairs
        ]
        return self.llm.choose_all(prompts)

    def prompt(self, labels: Sequence[str], query: str, texts: Sequence[str]) -> Prompt:
        # The product comes late, so that a back end reads the rubric and the query once for all products.
        user = f"Query: {query}\n{self.item}: {texts[0]}\n{self.question.format(labels=', '.join(labels))}"
        choice = Choice(tuple(labels), self.reasoning_tokens)
        return Prompt(self.instructions(labels), user, self.answer_tokens, choice)
