"""`graded`: one call a product, whose answer can only be a grade. `reasoned` first says why."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from esstack.core.settings.sections import LlmStageSettings
from esstack.models.llm.client import Llm
from esstack.models.llm.contracts import Prompt
from esstack.models.llm.grader import SHORT_TITLE, Grader
from esstack.ranking.llm.method import GRADES, LlmScores, arrangements, rubric

TASK = "You grade how well a product answers a query in a shop's search engine."
GAINS = dict(zip(GRADES, (1, 2 / 3, 1 / 3, 0), strict=True))
GRADE_TOKENS = 8


class Graded:
    blend = 0.8  # A whole grade outweighs any incoming rank, which settles only near ties.
    question = "Which grade: {labels}? Reply with the grade alone."
    reasoning_tokens = 0

    def __init__(self, llm: Llm, settings: LlmStageSettings) -> None:
        self._grader = Grader(llm, partial(rubric, TASK), self.question, GRADE_TOKENS, self.reasoning_tokens)
        self._shuffles = settings.llm_shuffles

    def smallest_prompt(self) -> Prompt:
        return self._grader.prompt(list(GRADES), SHORT_TITLE, [SHORT_TITLE])

    def assess(self, query: str, texts: Sequence[str]) -> LlmScores:
        """The score is the expected grade. A product has no position here, so a shuffle moves the grades."""
        orders = arrangements(list(GRADES), self._shuffles, query)
        answers = self._grader.grade((grades, query, text) for grades in orders for text in texts)
        scores, traces = {}, {}
        for position in range(len(texts)):
            own = answers[position :: len(texts)]
            if shares := [answer.value for answer in own if answer.value]:
                scores[position] = fmean(sum(GAINS[grade] * each[grade] for grade in each) for each in shares)
            if trace := "\n".join(dict.fromkeys(answer.trace for answer in own if answer.trace)):
                traces[position] = trace
        return LlmScores(scores, answers, self._grader.llm.elapsed_ms(answers), traces)


class Reasoned(Graded):
    question = (
        "In one or two sentences, say what the query asks for and whether the product is that. "
        "Then answer with the grade: {labels}."
    )
    reasoning_tokens = 100
