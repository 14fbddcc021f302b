"""Is B better than A? One answer for `evaluate`, `compare` and `tune`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from esstack.core import Run
from esstack.evaluation import unjudged
from esstack.evaluation.metrics import Measure, Scorer
from esstack.evaluation.statistics import ALPHA, TIE, Estimate, PairedTest, holm, pooled
from esstack.evaluation.unjudged import Grades, Pair

DEEPEST_CONSIDERED = 100
# Shares of unjudged hits. If only the leader's are judged, nothing tells how good the other's are.
FULLY_JUDGED, LOPSIDED = 0.03, 0.15
BROKEN_SHARE = 0.8  # A run that is empty for more of the queries is broken, and beating it proves nothing.
LARGE_LOSS = 0.1
# A second chance to fail, so it is held to a stricter level. The two stay under ALPHA together.
TRAFFIC_ALPHA, LEAST_TRAFFIC_LOSS = 0.02, 0.01


@dataclass(frozen=True)
class ByTraffic:
    difference: float
    p_value: float


@dataclass(frozen=True)
class Verdict(PairedTest):
    metric: str
    a: float
    b: float
    judged_only: list[float]
    """The scores of A and B with their unjudged hits taken out."""
    unjudged_share: list[float]
    unjudged_could_reverse: bool
    estimated: bool
    """New labels covered only part of the unjudged hits, and the difference is estimated for the rest."""
    empty_share: list[float]
    """Of the queries, those for which A and B find nothing."""
    emptied: list[str]
    """The queries for which A finds something relevant, and B nothing at all."""
    by_traffic: ByTraffic | None
    by_query: dict[str, tuple[float, float]] = field(repr=False)
    tests: int = 1
    """The number of tests that `p_value` is corrected for."""

    @property
    def verdict(self) -> Literal["better", "worse", "undecided"]:
        return "undecided" if self.unjudged_could_reverse or self.a_is_broken else super().verdict

    @property
    def a_is_broken(self) -> bool:
        return self.empty_share[0] > BROKEN_SHARE and self.difference >= 0

    @property
    def regressions(self) -> list[str]:
        """Why B is not safe to ship in place of A. Unlike the verdict, this gives B no benefit of the doubt."""
        found, traffic = [], self.by_traffic
        if self.difference < 0 and self.p_value < ALPHA:
            found.append(f"the loss of {-self.difference:.3f} is significant")
        elif self.difference <= -LARGE_LOSS:
            found.append(
                f"the loss of {-self.difference:.3f} is too large to pass, however few queries show it"
            )
        if traffic and traffic.difference <= -LEAST_TRAFFIC_LOSS and traffic.p_value < TRAFFIC_ALPHA:
            found.append(f"weighted by traffic, there is a clear loss of {-traffic.difference:.3f}")
        if self.emptied:
            found.append(
                f"nothing is found any more for {len(self.emptied):,} of the queries that had relevant hits"
            )
        return found

    def to_json(self) -> dict[str, Any]:
        facts = asdict(replace(self, by_query={}))
        del facts["by_query"]
        return {
            "verdict": self.verdict,
            **facts,
            "a_is_broken": self.a_is_broken,
            "regressions": self.regressions,
        }


def considered_depth(metric: str) -> int:
    measure = Measure.parse(metric)
    return min(measure.cut_off or (10 if measure.name == "mrr" else DEEPEST_CONSIDERED), DEEPEST_CONSIDERED)


def paired_test(scorer: Scorer, metric: str, a: Run, b: Run, asked: Sequence[Pair] = ()) -> Verdict:
    """`asked` is the list of pairs to label as it was before the scorer's newest labels came."""
    depth = considered_depth(metric)

    def changes(fill: Grades) -> NDArray[np.float64]:
        filled = scorer.filled(fill)
        return filled.values(metric, b) - filled.values(metric, a)

    of_a, of_b = scorer.values(metric, a), scorer.values(metric, b)
    change = of_b - of_a
    guesses = list(unjudged.imputations(asked, scorer.gains))
    imputed = [changes(guess) for guess in guesses]
    estimate = pooled(list(map(Estimate.of, imputed))) if guesses else Estimate.of(change)

    shares = [scorer.unjudged_share(run, depth) for run in (a, b)]
    leader, (ahead, behind) = (b, shares[::-1]) if estimate.mean > 0 else (a, shares)
    # Judgments that name only relevant products mean that the others are not, unless they came from the leader.
    cut_to_leader = unjudged.covers_only(leader, scorer.gains, depth)
    telling = abs(estimate.mean) > TIE and (scorer.has_irrelevant or cut_to_leader)
    made_from_leader = (cut_to_leader or ahead < FULLY_JUDGED) and behind > ahead + LOPSIDED and not guesses
    reversible = telling and (
        made_from_leader or changes(_plausible(scorer, a, b, depth, guesses)).mean() * estimate.mean <= 0
    )
    condensed = [unjudged.judged_only(run, scorer.gains) for run in (a, b)]
    return Verdict(
        metric=Measure.parse(metric).name,
        a=float(of_a.mean()),
        b=float(of_b.mean()),
        **asdict(PairedTest.of(change, estimate)),
        judged_only=[float(scorer.values(metric, run).mean()) for run in condensed],
        unjudged_share=shares,
        unjudged_could_reverse=bool(reversible),
        estimated=bool(guesses),
        empty_share=[fmean(not run.get(query) for query in scorer.query_ids) for run in (a, b)],
        emptied=[
            q for q in scorer.query_ids if not b.get(q) and not scorer.relevant(q).isdisjoint(a.get(q, ()))
        ],
        by_traffic=_by_traffic(scorer, np.mean(imputed, axis=0) if guesses else change),
        by_query=dict(zip(scorer.query_ids, zip(of_a.tolist(), of_b.tolist(), strict=True), strict=True)),
    )


def _by_traffic(scorer: Scorer, changes: NDArray[np.float64]) -> ByTraffic | None:
    weights = [scorer.traffic[query] for query in scorer.query_ids]
    if not any(weights):
        return None
    estimate = Estimate.of_fixed_weights(changes, weights)
    return ByTraffic(estimate.mean, estimate.p_value)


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
