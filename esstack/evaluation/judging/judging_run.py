"""Puts pairs before a jury until they, or the budget, run out."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from esstack.core import Product
from esstack.core.errors import BudgetError, ModelError
from esstack.core.progress import progress
from esstack.evaluation.judging.jury import AggregatedLabel, Jury
from esstack.evaluation.judging.pool import JudgingPool, PairToJudge

PATIENCE = 40
"""Pairs in a row without a label, after which asking on would only cost."""


class JudgingRun:
    def __init__(self, jury: Jury, pool: JudgingPool) -> None:
        self.jury, self.pool = jury, pool
        self.missing = self.failed = 0
        self.stopped: str | None = None

    def labels(self, cases: Sequence[PairToJudge]) -> Iterator[tuple[PairToJudge, Product, AggregatedLabel]]:
        in_a_row = labelled = 0
        with progress("Judging", len(cases)) as advance:
            for batch in self.pool.batches(cases):
                # A label on no text at all would be a guess.
                present = [(case, found) for case, found in batch if found and self.jury.text_of(found)]
                self.missing += len(batch) - len(present)
                try:
                    labels = self.jury.label([(case.query.text, product) for case, product in present])
                except BudgetError as error:
                    self.stopped = str(error)
                    return
                for (case, product), aggregated in zip(present, labels, strict=True):
                    in_a_row = 0 if aggregated else in_a_row + 1
                    if aggregated:
                        labelled += 1
                        yield case, product, aggregated
                    else:
                        self.failed += 1
                advance(len(batch))
                if in_a_row >= PATIENCE:
                    break
        if in_a_row >= PATIENCE or (self.failed and not labelled):
            reasons = ", ".join(f"{reason} ({count})" for reason, count in self.jury.failures.items())
            raise ModelError(
                f"{self.jury.name} gave no label for {in_a_row} pairs in a row: {reasons}. What it labelled "
                "before is kept. Run this again, or try another model."
            )

    def facts(self) -> dict[str, Any]:
        jury = self.jury
        return {
            "judge": jury.name,
            "rubric": jury.rubric.version,
            "repeats": jury.repeats,
            "calls": jury.calls,
            "cached_calls": jury.cached_calls,
            "usage": asdict(jury.usage),
            "failed": self.failed,
            "failures": dict(jury.failures),
            "missing_products": self.missing,
            "stopped": self.stopped,
        }
