"""How often the gate is right, over seeded simulations of 300 queries."""

from dataclasses import replace
from statistics import fmean

import pytest

from esstack.core import Judgments
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import Scorer
from esstack.evaluation.verdict import paired_test
from tests.support.simulation import World

SIMULATIONS, QUERIES = 200, 300
NOISE, NOISE_THAT_LOSES = 2.0, 2.42


def fails(judged, a, b):
    judgments = Judgments(judged)
    return bool(paired_test(Scorer(judgments, choose_gains(judgments)), "ndcg@10", a, b).regressions)


@pytest.fixture(scope="module")
def rates():
    outcomes = []
    for seed in range(SIMULATIONS):
        world = World(QUERIES, products=30, seed=seed)
        incumbent, equal, worse = (world.run(noise) for noise in (NOISE, NOISE, NOISE_THAT_LOSES))
        complete = [replace(query, traffic=10_000 // rank) for rank, query in enumerate(world.queries, 1)]
        pooled = [replace(q, grades={id: q.grades[id] for id in incumbent[q.id][:10]}) for q in world.queries]
        outcomes.append(
            {
                "true loss": (
                    world.scorer.values("ndcg@10", incumbent) - world.scorer.values("ndcg@10", worse)
                ).mean(),
                "worse, complete": fails(world.queries, incumbent, worse),
                "worse, top 10": fails(pooled, incumbent, worse),
                "equal, with traffic": fails(complete, incumbent, equal),
            }
        )
    rates = {name: fmean(outcome[name] for outcome in outcomes) for name in outcomes[0]}
    print(rates)
    return rates


@pytest.mark.parametrize("judgments", ["complete", "top 10"])
def test_it_fails_a_true_loss_of_five_points(rates, judgments):
    assert rates["true loss"] == pytest.approx(0.05, abs=0.002)
    assert rates[f"worse, {judgments}"] >= 0.95


def test_it_seldom_fails_an_equal_system(rates):
    assert rates["equal, with traffic"] <= 0.05
