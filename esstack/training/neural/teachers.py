"""A teacher is a cross-encoder stage, with another model or an LLM in the model's place."""

import math
from collections.abc import Sequence
from dataclasses import replace

from esstack.core.errors import ModelError
from esstack.core.records import Product, Request
from esstack.core.settings import Settings
from esstack.models.llm.client import Llm
from esstack.models.llm.product_text import QUERY_WORDS, as_data, llm_text
from esstack.models.llm.registry import BACKENDS
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.llm.graded import Graded

SUREST = 0.98  # A certain grade would be an infinite logit.
MOST_FAILURES_IN_A_ROW = 5


def is_llm(name: str) -> bool:
    return ":" in name and name.partition(":")[0] in BACKENDS


def teacher_in(stage: CrossEncoderReranker, name: str, settings: Settings) -> CrossEncoderReranker:
    return LlmTeacher(stage, name, settings) if is_llm(name) else replace(stage, model_name=name)


class LlmTeacher(CrossEncoderReranker):
    def __init__(self, stage: CrossEncoderReranker, spec: str, settings: Settings) -> None:
        super().__init__(stage.models, spec, stage.depth, stage.reading, stage.blend)
        self._grader, self._settings, self._failures = Graded(Llm(spec, settings), settings), settings, 0

    def prepare(self) -> None:
        """There is no cross-encoder to load."""

    def read(self, request: Request, products: Sequence[Product]) -> dict[str, float]:
        """The logit of the expected grade, for the products that got one."""
        texts = [llm_text(product, self._settings) for product in products]
        opinion = self._grader.assess(as_data(request.text, QUERY_WORDS), texts)
        self._failures = self._failures + 1 if products and not opinion.scores else 0
        if self._failures >= MOST_FAILURES_IN_A_ROW:
            raise ModelError(
                f"{self.model_name} gives no grades ({opinion.answers[0].failure}). Try another."
            )
        shares = {
            products[at].id: min(max(score, 1 - SUREST), SUREST) for at, score in opinion.scores.items()
        }
        return {id: math.log(share / (1 - share)) for id, share in shares.items()}
