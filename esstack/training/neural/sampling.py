"""Chooses the products that a query is trained on."""

import math
import random
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from esstack.evaluation.eval_set import EvalSet
from esstack.evaluation.metrics import Scorer
from esstack.models.cards import query_key

NEGATIVE_RANKS = slice(9, 100)  # Ranks 10 to 100. Higher up, an unjudged product is too likely relevant.
SHARPNESS = 0.5


def positives_by_query(eval_set: EvalSet) -> dict[str, set[str]]:
    """Every product that gains anything. Queries with one text, and other filters, share theirs."""
    by_text: defaultdict[str, set[str]] = defaultdict(set)
    for id, request in eval_set.requests.items():
        by_text[query_key(request.text)] |= {p for p, gain in eval_set.scorer.gains[id].items() if gain > 0}
    return {id: by_text[query_key(request.text)] for id, request in eval_set.requests.items()}


def top_gain(scorer: Scorer) -> float:
    return max((gain for gains in scorer.gains.values() for gain in gains.values()), default=0) or 1


def some(items: Sequence[str], count: int, chance: random.Random) -> list[str]:
    return chance.sample(items, min(count, len(items)))


def ranked_negatives(
    ranked: Sequence[str], positives: Collection[str], count: int, chance: random.Random
) -> list[str]:
    return some([id for id in ranked[NEGATIVE_RANKS] if id not in positives], count, chance)


def ambiguous_negative(
    scores: Mapping[str, float], positive: str, positives: Collection[str], chance: random.Random
) -> str | None:
    """SimANS: far below the positive a negative teaches nothing, and far above it is likely no negative."""
    others = [id for id in scores if id != positive and id not in positives]
    if not others:
        return None
    aim, spread = scores.get(positive, min(scores.values())), statistics.pstdev(scores.values()) or 1

    def noisy_nearness(id: str) -> float:
        # The greatest of these is a draw in proportion to exp(-SHARPNESS * distance²), which may underflow.
        return -SHARPNESS * ((scores[id] - aim) / spread) ** 2 - math.log(chance.expovariate(1))

    return max(others, key=noisy_nearness)
