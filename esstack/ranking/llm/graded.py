"""`graded`: one call a product, whose answer can only be a grade."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from esstack.core.settings import Settings
from esstack.models.llm.client import Llm
from esstack.models.llm.contracts import Choice, Prompt
from esstack.ranking.llm.method import GRADES, SHORT_TITLE, LlmScores, answered, arrangements, fitted, rubric

TASK = "You grade how well a product answers a query in a shop's search engine."
WORTH = dict(zip(GRADES, (1, 2 / 3, 1 / 3, 0), strict=True))
GRADE_TOKENS = 8


class Graded:
    blend = 0.8  # A whole grade outweighs any incoming rank, which settles only near ties.
    question = "Which grade: {grades}? Reply with the grade alone."
    reasoning_tokens = 0

    def __init__(self, llm: Llm, settings: Settings) -> None:
        self._llm, self._shuffles = llm, settings.llm_shuffles

    def smallest_prompt(self) -> Prompt:
        return self._prompt(list(GRADES), SHORT_TITLE, [SHORT_TITLE])

    def assess(self, query: str, texts: Sequence[str]) -> LlmScores:
        """The score is the expected grade. A product has no position here, so a shuffle moves the grades."""
        prompts = [
            fitted(partial(self._prompt, grades), query, [text], self._llm.fits)
            for grades in arrangements(list(GRADES), self._shuffles, query)
            for text in texts
        ]
        answers = answered(prompts, self._llm.choose_all)
        scores, traces = {}, {}
        for position in range(len(texts)):
            own = answers[position :: len(texts)]
            if shares := [answer.value for answer in own if answer.value]:
                scores[position] = fmean(sum(WORTH[grade] * each[grade] for grade in each) for each in shares)
            if trace := "\n".join(dict.fromkeys(answer.trace for answer in own if answer.trace)):
                traces[position] = trace
        return LlmScores(scores, answers, self._llm.elapsed_ms(answers), traces)

    def _prompt(self, grades: Sequence[str], query: str, texts: Sequence[str]) -> Prompt:
        # The product comes late, so that a back end reads the rubric and the query once for all products.
        question = self.question.format(grades=", ".join(grades))
        user = f"Query: {query}\nProduct: {texts[0]}\n{question}"
        return Prompt(rubric(TASK, grades), user, GRADE_TOKENS, Choice(tuple(GRADES), self.reasoning_tokens))
