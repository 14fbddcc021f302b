"""Questions that take more than one search."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esstack.api.measuring import JudgmentSource, Measuring
from esstack.core.errors import DataError, NoJudgmentsError, UsageError
from esstack.core.records import Judgments, Request
from esstack.core.settings import WITHOUT_LLM
from esstack.ranking.pipeline import check_query
from esstack.ranking.understanding.constraints import Constraints

if TYPE_CHECKING:
    from esstack.ranking.asking.asker import Asker
    from esstack.ranking.asking.inquiry import Inquiry

STEPS, READ = 3, 5
DOCUMENT_WORDS = 300
"""Unless `llm_words` is set. The start of a text is enough to rank it, but an answer can be anywhere in it."""


class Asking(Measuring):
    def ask(
        self,
        question: str,
        *,
        index: str,
        steps: int = STEPS,
        read: int = READ,
        filters: Sequence[str] = (),
        locale: str = "",
    ) -> Inquiry:
        """Search up to `steps` times, read `read` new hits each time, and answer from those that help."""
        check_query(question)
        return self._asker(index, steps, read).ask(Request(question, locale, scope=tuple(filters)))

    def score_asking(
        self,
        *,
        index: str,
        judgments: JudgmentSource = None,
        queries: Path | str | None = None,
        columns: Mapping[str, str] | None = None,
        answers: Path | str | None = None,
        steps: int = STEPS,
        read: int = READ,
        filters: Sequence[str] = (),
        relevant_from: float | None = None,
        sample: int | None = None,
        seed: int = 42,
    ) -> dict[str, Any]:
        """Score `ask` beside a single search: on the questions in `answers`, or else on the judged queries."""
        from esstack.data.labels import sample_queries
        from esstack.data.tables.table import Dialect
        from esstack.evaluation.asking.references import Question, read_questions, with_grades
        from esstack.evaluation.asking.scoring import score_asking

        if answers:
            questions, judged = read_questions(Path(answers), Dialect.of(self.settings)), Judgments([])
            with contextlib.suppress(NoJudgmentsError):
                judged = self.judgments(index, judgments, queries=queries, columns=columns)
            questions = with_grades(questions, judged.queries)
            if judgments and not any(question.query.grades for question in questions):
                raise DataError(f"No question of {Path(answers).name} has the text of a judged query.")
            if sample is not None and sample < len(questions):
                questions = random.Random(seed).sample(questions, sample)
        else:
            judged = self.judgments(index, judgments, queries=queries, columns=columns)
            questions = [Question(q) for q in sample_queries(judged.queries, sample, seed) if q.grades]
        if not questions:
            raise DataError("There is no question to score. Name some with --judgments or --answers.")
        for question in questions:
            try:
                check_query(question.query.text)
            except UsageError as error:
                raise DataError(f"Question {question.query.id[:60]}: {error}") from None
        return score_asking(self._asker(index, steps, read), questions, judged, filters, relevant_from)

    def _asker(self, index: str, steps: int, read: int) -> Asker:
        from esstack.models.llm.client import Llm
        from esstack.ranking.asking.asker import Asker

        if not self.settings.llm:
            raise UsageError("ask needs a model. Pass --llm, as in: --llm ollama:qwen3:4b")
        # The model reads the hits and writes the queries here, so its own stages would be paid for twice.
        pipeline = self.pipeline(index, **WITHOUT_LLM)
        # "Is it under $300?" asks about a product that a filter might hide.
        pipeline = replace(
            pipeline, rewriters=[r for r in pipeline.rewriters if not isinstance(r, Constraints)]
        )
        settings = self.settings
        if "llm_words" not in settings.model_fields_set:
            settings = settings.changed(llm_words=DOCUMENT_WORDS)
        return Asker(pipeline, Llm(self.settings.llm, self.settings), settings, steps, read)
