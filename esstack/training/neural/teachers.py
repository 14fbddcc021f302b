"""A teacher is a cross-encoder stage, with another model or an LLM in the model's place."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from esstack.core import Product, Request
from esstack.core.errors import ModelError
from esstack.core.settings.sections import LlmStageSettings
from esstack.models.llm.client import Llm
from esstack.models.llm.product_text import QUERY_WORDS, as_data
from esstack.models.llm.registry import BACKENDS
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.cross_encoder import CrossEncoderReranker
from esstack.ranking.llm.graded import Graded

SUREST = 0.98  # A certain grade would be an infinite logit.
MOST_FAILURES_IN_A_ROW = 5


def is_llm(name: str) -> bool:
    return ":" in name and name.partition(":")[0] in BACKENDS


def teacher_in(builder: PipelineBuilder, name: str) -> CrossEncoderReranker:
    stage = builder.cross_encoder()
    if not is_llm(name):
        return replace(stage, model_name=name)
    return LlmTeacher(stage, Llm(name, builder.settings, builder.budget), builder.settings)


class LlmTeacher(CrossEncoderReranker):
    paid = True

    def __init__(self, stage: CrossEncoderReranker, llm: Llm, settings: LlmStageSettings) -> None:
        super().__init__(stage.models, stage.truncation, stage.interpolation, llm.spec, stage.depth)
        self._llm, self._grader, self._failures = llm, Graded(llm, settings), 0

    def prepare(self) -> None:
        """There is no cross-encoder to load."""

    def read(self, request: Request, products: Sequence[Product]) -> dict[str, float]:
        """The logit of the expected grade, for the products that got one."""
        texts = [self._llm.text_of(product) for product in products]
        assessed = self._grader.assess(as_data(request.text, QUERY_WORDS), texts)
        self._failures = self._failures + 1 if products and not assessed.scores else 0
        if self._failures >= MOST_FAILURES_IN_A_ROW:
            raise ModelError(
                f"{self.model_name} gives no grades ({assessed.answers[0].failure}). Try another."
            )
        return {
            products[at].id: float(logit(np.clip(score, 1 - SUREST, SUREST)))
            for at, score in assessed.scores.items()
        }
