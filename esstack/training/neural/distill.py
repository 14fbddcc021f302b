"""`train distill`: a small cross-encoder learns a teacher's scores."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from esstack.core import Product, Request, Run
from esstack.core.progress import log
from esstack.core.settings import Changes
from esstack.core.settings.defaults import ENGLISH_MODELS
from esstack.evaluation.verdict import Verdict
from esstack.models.cards import trained_queries
from esstack.training.method import TrainingJob
from esstack.training.neural.cross_encoder import as_read, listed, trainable_cross_encoder
from esstack.training.neural.model_comparison import compare_models
from esstack.training.neural.sampling import some
from esstack.training.neural.teachers import is_llm, teacher_in
from esstack.training.neural.trainer import Row, Schedule, save
from esstack.training.neural.unlabelled import GeneratedQueriesMethod

ENGLISH_STUDENT = "cross-encoder/ms-marco-MiniLM-L2-v2"
CUT_TO_LAYERS = 3
LIST_LENGTH = 12
SCHEDULE = Schedule(batch=4, learning_rate=1e-4)
TOLERATED_LOSS = 0.005
NOTICEABLY_FASTER = 0.9


class Distill(GeneratedQueriesMethod):
    kind = "distill"

    def __init__(
        self,
        job: TrainingJob,
        *,
        teacher: str | None = None,
        student: str | None = None,
        layers: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(job, paid=is_llm(teacher or ""), **options)
        present = self.stage.model_name
        self.teacher = teacher_in(self.job.builder, teacher or present)
        if not (student or layers) and present == ENGLISH_MODELS["reranker"]:
            student = ENGLISH_STUDENT
        self.student, self.layers = student or present, layers or (None if student else CUT_TO_LAYERS)
        if is_llm(self.teacher.model_name):
            calls = self.generate * LIST_LENGTH + len(job.requests) * self.stage.depth
            log.info("%s will grade up to about %s pairs.", teacher, f"{calls:,}")

    @property
    def options(self) -> Mapping[str, Any]:
        own = {"teacher": self.teacher.model_name, "student": self.student, "layers": self.layers or "all"}
        return {**super().options, **own}

    def example(
        self, request: Request, source: Product, ranked: Sequence[str], chance: random.Random
    ) -> Row | None:
        products = self.fetch(request, some(ranked[: self.stage.depth], LIST_LENGTH, chance))
        logits = self.teacher.read(request, products)
        scored = [product for product in products if product.id in logits]
        if len(scored) < 2:
            return None
        return listed(self.stage.truncation, request.text, scored, [logits[product.id] for product in scored])

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        import torch

        from esstack.training.neural.losses import ListMargins

        model = trainable_cross_encoder(self.student, self.job.settings, self.layers)
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0  # Each example is seen once, so there is nothing to overfit.
        rows = as_read(self.rows, self.stage.truncation, model.tokenizer)
        self.learn(model, ListMargins(model), rows, SCHEDULE, folder)
        save(model, folder)
        return {"reranker": str(folder)}

    def known_queries(self) -> set[str]:
        return super().known_queries() | trained_queries([self.teacher.model_name, self.student])

    def rank(self, changes: Changes, queries: Sequence[str]) -> Run:
        if not (queries and self.job.eval_set):
            return {}
        student = self.pipeline(changes)
        pipelines = {"baseline": self.job.present, "student": student}
        if self.teacher.model_name not in pipelines["baseline"].model_names:
            stages = [
                self.teacher if stage.name == self.teacher.name else stage for stage in student.rerankers
            ]
            pipelines["teacher"] = replace(student, rerankers=stages)
        runs, figures = compare_models(self.job.eval_set, pipelines, queries)
        for name in ("baseline", "teacher", "student"):
            self.facts[f"{name}'s figures"] = figures.get(name, figures["baseline"])
        self.facts["student's runtime"] = self.job.builder.models.cross_encoder(
            changes["reranker"]
        ).info.runtime
        return runs["student"]

    def wins(self, result: Verdict | None, present_ms: float, trained_ms: float) -> bool:
        if result is None or result.verdict == "worse":
            return False
        is_faster = trained_ms < present_ms * NOTICEABLY_FASTER
        return result.verdict == "better" or (is_faster and result.difference >= -TOLERATED_LOSS)
