"""Tuning and sweeps."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from esstack.api.measuring import JudgmentSource, Measuring
from esstack.core.settings import WITHOUT_LLM

if TYPE_CHECKING:
    from esstack.training.tuning.rehearsal import Rehearsal
    from esstack.training.tuning.sweep import Sweep
    from esstack.training.tuning.tune import Tuned


class Improving(Measuring):
    def tune(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        judgments: JudgmentSource = None,
        bm25: bool = False,
        gains: str | None = None,
        relevant_from: float | None = None,
        sample: int | None = None,
        seed: int = 42,
    ) -> Tuned:
        """Search for better settings, judged by cross-validation. With `out`, write `esstack.toml` there."""
        from esstack.training.tuning.tune import tune

        rehearsal = self._rehearsal(index, judgments, gains, relevant_from, sample, seed)
        return tune(rehearsal, Path(out) if out else None, bm25=bm25, seed=seed)

    def sweep_depth(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        judgments: JudgmentSource = None,
        depths: Sequence[int] = (10, 20, 30, 50),
        tokens: Sequence[int] = (),
        models: Sequence[str] = (),
        max_latency_ms: float | None = None,
        gains: str | None = None,
        relevant_from: float | None = None,
        sample: int | None = None,
        seed: int = 42,
    ) -> Sweep:
        from esstack.training.tuning.sweep_depth import sweep_depth

        rehearsal = self._rehearsal(index, judgments, gains, relevant_from, sample, seed)
        return sweep_depth(rehearsal, Path(out) if out else None, depths, tokens, models, max_latency_ms)

    def sweep_ann(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        types: Sequence[str] = (),
        num_candidates: Sequence[int] = (),
        oversample: Sequence[float] = (3.0,),
        m: Sequence[int] = (8, 32),
        top: int = 10,
        limit: int = 200_000,
    ) -> Sweep:
        from esstack.training.tuning.sweep_ann import Grid, sweep_ann

        grid = Grid(
            types, num_candidates or [top * times for times in (1, 2, 5, 10, 40)], oversample, m, top, limit
        )
        return sweep_ann(self.pipeline(index, **WITHOUT_LLM), self.settings, grid, Path(out) if out else None)

    def _rehearsal(
        self,
        index: str,
        source: JudgmentSource,
        gains: str | None,
        relevant_from: float | None,
        sample: int | None,
        seed: int,
    ) -> Rehearsal:
        from esstack.evaluation.evaluate import EvalSet, Protocol
        from esstack.training.tuning.rehearsal import Rehearsal

        pipeline = self.pipeline(index, **WITHOUT_LLM)
        eval_set = EvalSet(
            pipeline, self.judgments(index, source, sample=sample, seed=seed), Protocol(gains, relevant_from)
        )
        return Rehearsal(pipeline.index, self.settings, self.models, eval_set, self._pace(pipeline))
