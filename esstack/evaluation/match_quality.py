"""How good the match sets are, which totals, facets and sorting show whole."""

from collections.abc import Collection, Mapping
from statistics import fmean

from esstack.evaluation.statistics import PairedTest

MatchScores = Mapping[str, Mapping[str, float]]
"""By query, then by measure."""

# These are further chances for the gate to fail, so they are held to a stricter level.
GUARD_ALPHA, LEAST_LOSS = 0.005, 0.02
GUARDED = {
    "precision": (-1, "match precision falls"),
    "recall": (-1, "match recall falls"),
    "zero_result_rate": (1, "the zero-result rate rises"),
}


def score_matches(
    found: Collection[str], total: int, grades: Mapping[str, float], best_grade: float
) -> dict[str, float]:
    """A match is right from half of the best grade, and wrong if it is unjudged. An empty set scores 0."""
    best = [id for id, grade in grades.items() if grade == best_grade]
    return {
        "precision": sum(grades.get(id, 0) >= best_grade / 2 for id in found) / max(total, 1),
        "recall": sum(id in found for id in best) / len(best),
        "zero_result_rate": float(not total),
    }


def summarise_matches(scores: MatchScores) -> dict[str, float] | None:
    if not scores:
        return None
    return {"queries": len(scores)} | {name: fmean(own[name] for own in scores.values()) for name in GUARDED}


def match_regressions(a: MatchScores, b: MatchScores) -> list[str]:
    """Where B's match sets are clearly worse than A's."""
    shared, found = sorted(a.keys() & b.keys()), []
    for name, (worse, words) in GUARDED.items() if shared else ():
        before, after = ([side[query][name] for query in shared] for side in (a, b))
        test = PairedTest.of([new - old for old, new in zip(before, after, strict=True)])
        if worse * test.difference >= LEAST_LOSS and test.p_value < GUARD_ALPHA:
            found.append(f"{words} from {fmean(before):.2f} to {fmean(after):.2f}")
    return found
