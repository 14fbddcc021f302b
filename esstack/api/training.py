"""Training."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esstack.api.measuring import JudgmentSource, Measuring
from esstack.core.errors import NoJudgmentsError, UsageError
from esstack.core.settings import WITHOUT_LLM

if TYPE_CHECKING:
    from esstack.training.card import Trained
    from esstack.training.clicks.review import ClickReport

METHODS = {
    "ltr": "ltr.Ltr",
    "clicks": "clicks.method.FromClicks",
    "personal": "personal.method.FromVisits",
    "encoder": "neural.encoder.Encoder",
    "reranker": "neural.reranker.Reranker",
    "distill": "neural.distill.Distill",
    "adapt": "neural.adapt.Adapt",
}


class Training(Measuring):
    def train(
        self,
        kind: str,
        *,
        index: str,
        out: Path | str,
        judgments: JudgmentSource = None,
        gains: str | None = None,
        relevant_from: float | None = None,
        sample: int | None = None,
        seed: int = 42,
        folds: int | None = None,
        **options: Any,
    ) -> Trained:
        """Train, test on unseen queries, and write the model, its card and `esstack.toml` to `out`.

        `options` are those of `esstack train KIND`.
        """
        from esstack.evaluation.evaluate import EvalSet, Protocol
        from esstack.training.loop import train
        from esstack.training.method import Workshop

        if kind not in METHODS:
            raise UsageError(f"There is no method '{kind}'. There are: {', '.join(METHODS)}.")
        module, _, name = METHODS[kind].rpartition(".")
        method_type = getattr(importlib.import_module(f"esstack.training.{module}"), name)
        pipeline, eval_set = self.pipeline(index, **WITHOUT_LLM), None
        try:
            judged = self.judgments(index, judgments, sample=sample, seed=seed)
            eval_set = EvalSet(pipeline, judged, Protocol(gains, relevant_from))
        except NoJudgmentsError:
            if method_type.needs_judgments:
                raise
        folder, pace = Path(out).absolute(), self._pace(pipeline)
        method = method_type(
            Workshop(pipeline.index, self.settings, self.models, eval_set, folder, seed, pace), **options
        )
        if folds and method.folds:
            method.folds = folds
        return train(method)

    def clicks(
        self,
        log: Path | str,
        *,
        index: str,
        out: Path | str,
        columns: Mapping[str, str] | None = None,
        assume_bias: float | None = None,
        most_queries: int | None = None,
    ) -> ClickReport:
        """A click log's position bias, and what this stack would earn by it. Writes debiased judgments to `out`."""
        from esstack.training.clicks.review import review
        from esstack.training.method import Workshop

        pipeline = self.pipeline(index, **WITHOUT_LLM)
        shop = Workshop(pipeline.index, self.settings, self.models, None, Path(out), 0, self._pace(pipeline))
        return review(shop, log, columns, assume_bias, most_queries)
