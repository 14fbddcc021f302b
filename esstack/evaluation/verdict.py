"""Is B better than A? One answer for `evaluate`, `compare` and `tune`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np

from esstack.data.trec import Run
from esstack.evaluation import unjudged
from esstack.evaluation.metrics import Measure, Scorer
from esstack.evaluation.statistics import ALPHA, TIE, Estimate, holm, paired_p_value, pooled
from esstack.evaluation.unjudged import Grades, Pair

DEEPEST_CONSIDERED = 100
# Shares of unjudged hits. If only the leader's are judged, nothing tells how good the other's are.
FULLY_JUDGED, LOPSIDED = 0.03, 0.15


@dataclass(frozen=True)
class Verdict:
    metric: str
    a: float
    b: float
    difference: float
    interval: list[float]
    p_value: float
    detectable: float
    wins: int
    ties: int
    losses: int
    judged_only: list[float]
    """The scores of A and B with their unjudged hits taken out."""
    unjudged_share: list[float]
    unjudged_could_reverse: bool
    estimated: bool
    """New labels covered only part of the unjudged hits, and the difference is estimated for the rest."""
    by_query: dict[str, tuple[float, float]] = field(repr=False)
    tests: int = 1
    """The number of tests that `p_value` is corrected for."""

    @property
    def verdict(self) -> Literal["better", "worse", "undecided"]:
        if self.p_value >= ALPHA or self.unjudged_could_reverse:
            return "undecided"
        return "better" if self.difference > 0 else "worse"

    def to_json(self) -> dict[str, Any]:
        facts = asdict(replace(self, by_query={}))
        del facts["by_query"]
        return {"verdict": self.verdict, **facts}


def considered_depth(metric: str) -> int:
    measure = Measure.parse(metric)
    return min(measure.cut_off or (10 if measure.name == "mrr" else DEEPEST_CONSIDERED), DEEPEST_CONSIDERED)


def judge(scorer: Scorer, metric: str, a: Run, b: Run, asked: Sequence[Pair] = ()) -> Verdict:
    """`asked` is the list of pairs to label as it was before the scorer's newest labels came."""
    depth = considered_depth(metric)

    def differences(fill: Grades) -> Estimate:
        filled = scorer.filled(fill)
        return Estimate.of(filled.values(metric, b) - filled.values(metric, a))

    of_a, of_b = scorer.values(metric, a), scorer.values(metric, b)
    change = of_b - of_a
    guesses = list(unjudged.imputations(asked, scorer.gains))
    estimate = pooled([differences(guess) for guess in guesses]) if guesses else Estimate.of(change)

    shares = [scorer.unjudged_share(run, depth) for run in (a, b)]
    leader, (ahead, behind) = (b, shares[::-1]) if estimate.mean > 0 else (a, shares)
    # Judgments that name only relevant products mean that the others are not, unless they came from the leader.
    cut_to_leader = unjudged.covers_only(leader, scorer.gains, depth)
    telling = abs(estimate.mean) > TIE and (scorer.has_irrelevant or cut_to_leader)
    made_from_leader = (cut_to_leader or ahead < FULLY_JUDGED) and behind > ahead + LOPSIDED and not guesses
    reversible = telling and (
        made_from_leader or differences(_plausible(scorer, a, b, depth, guesses)).mean * estimate.mean <= 0
    )
    condensed = [unjudged.judged_only(run, scorer.gains) for run in (a, b)]
    return Verdict(
        metric=Measure.parse(metric).name,
        a=float(of_a.mean()),
        b=float(of_b.mean()),
        difference=estimate.mean,
        interval=estimate.interval(),
        p_value=paired_p_value(estimate, change),
        detectable=estimate.detectable,
        wins=int((change > TIE).sum()),
        ties=int((np.abs(change) <= TIE).sum()),
        losses=int((change < -TIE).sum()),
        judged_only=[float(scorer.values(metric, run).mean()) for run in condensed],
        unjudged_share=shares,
        unjudged_could_reverse=bool(reversible),
        estimated=bool(guesses),
        by_query=dict(zip(scorer.query_ids, zip(of_a.tolist(), of_b.tolist(), strict=True), strict=True)),
    )


def _plausible(scorer: Scorer, a: Run, b: Run, depth: int, guesses: Sequence[Grades]) -> Grades:
    return {
        query: {
            id: fmean(guess[query][id] for guess in guesses)
            if guesses and id in guesses[0].get(query, ())
            else gain
            for id, gain in plausible.items()
        }
        for query, plausible in unjudged.plausible_gains(a, b, scorer.gains, depth).items()
    }


def corrected(verdicts: Sequence[Verdict]) -> list[Verdict]:
    p_values = holm([verdict.p_value for verdict in verdicts])
    return [
        replace(verdict, p_value=p_value, tests=len(verdicts))
        for verdict, p_value in zip(verdicts, p_values, strict=True)
    ]
