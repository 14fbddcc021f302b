import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from esstack.core import JudgedQuery, Judgments
from esstack.evaluation.diagnosis import diagnose
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import Scorer
from esstack.evaluation.slices import slice_queries
from esstack.evaluation.statistics import ALPHA, Estimate, holm
from esstack.evaluation.verdict import paired_test
from tests.support.simulation import World


def test_tests_and_intervals_agree_with_scipy():
    world = World(80)
    a, b = world.run(noise=1.0), world.run(noise=0.8)
    verdict, scorer = paired_test(world.scorer, "ndcg@10", a, b), world.scorer
    of_a, of_b = scorer.values("ndcg@10", a), scorer.values("ndcg@10", b)
    expected = stats.ttest_rel(of_b, of_a)
    assert verdict.p_value == pytest.approx(expected.pvalue)
    assert verdict.interval == pytest.approx(list(expected.confidence_interval()))
    assert (verdict.wins, verdict.losses) == ((of_b > of_a).sum(), (of_b < of_a).sum())
    assert Estimate.of(of_a).interval(0) == pytest.approx(
        list(stats.ttest_1samp(of_a, 0).confidence_interval())
    )


def test_on_equal_systems_the_gate_fires_no_more_often_than_it_says():
    world = World(40)
    verdicts = [
        paired_test(world.scorer, "ndcg@10", world.run(1.0), world.run(1.0)).verdict for _ in range(400)
    ]
    assert 0 < verdicts.count("worse") <= ALPHA * len(verdicts)


def test_a_loss_of_the_detectable_size_is_caught_four_times_in_five():
    random = np.random.default_rng(0)
    loss = Estimate(0, 0.2 / np.sqrt(50), 49).detectable
    caught = [Estimate.of(random.normal(-loss, 0.2, 50)).p_value < ALPHA for _ in range(2000)]
    assert np.mean(caught) == pytest.approx(0.8, abs=0.03)


def test_identical_runs_and_a_single_query_decide_nothing():
    world, lonely = World(20), World(1)
    run = world.run(1.0)
    same = paired_test(world.scorer, "ndcg@10", run, run)
    assert (same.verdict, same.p_value, same.interval, same.ties) == ("undecided", 1, [0, 0], 20)
    single = paired_test(lonely.scorer, "ndcg@10", lonely.run(9.0), lonely.run(0.0))
    assert (single.verdict, single.interval) == ("undecided", [-1, 1])


def test_holm_worked_out_on_paper():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holm_lies_between_no_correction_and_bonferronis(p_values):
    assert all(
        p <= fixed <= min(1, p * len(p_values)) for p, fixed in zip(p_values, holm(p_values), strict=True)
    )


def test_a_weighted_mean_trusts_few_heavy_queries_less():
    values = [1, 0, 1, 0, 1, 0]
    heavy = Estimate.of(values, [5, 3, 1, 1, 1, 1])
    assert heavy.mean == pytest.approx(7 / 12)
    assert heavy.error > Estimate.of(values).error == pytest.approx(Estimate.of(values, [7] * 6).error)


def test_each_loss_has_its_cause():
    judgments = Judgments([JudgedQuery(id, id, {"hit": 1}) for id in ("missing", "too_deep", "misordered")])
    ten = list("abcdefghij")
    run = {"missing": [*ten, "k"], "too_deep": [*ten, "hit"], "misordered": ["x", "y", "hit", *ten[:8]]}
    findable = {query: ["hit"] for query in run}
    diagnosis = diagnose(Scorer(judgments, choose_gains(judgments)), findable, run, run, rerank_depth=10)
    assert {query: {c: x for c, x in loss.items() if x} for query, loss in diagnosis.losses.items()} == {
        "missing": {"missing": 1},
        "too_deep": {"too_deep": 1},
        "misordered": {"misordered": 0.5},
    }
    assert diagnosis.ceilings == pytest.approx({10: 1 / 3, 11: 2 / 3})


def test_slices():
    texts = {
        "a": "mug without lid",
        "b": "no show socks",
        "c": "sony wh-1000xm5",
        "d": "no. 2 pencils for the school",
    }
    traffic = {"a": 60, "b": 50, "c": 20, "d": 20}
    queries = [
        JudgedQuery(id, text, {}, "us", ("gift",) * (id == "a"), traffic=traffic[id])
        for id, text in texts.items()
    ]
    assert slice_queries(queries, {"c": ["Sony"], "b": ["So"]}) == {
        "has a brand": ["c"],
        "has a model code": ["c"],
        "has a negation": ["a"],
        "has a number": ["c", "d"],
        "length: 1-2 words": ["c"],
        "length: 3-4 words": ["a", "b"],
        "length: 5+ words": ["d"],
        "tag: gift": ["a"],
        "traffic: head": ["a"],
        "traffic: torso": ["b"],
        "traffic: tail": ["c", "d"],
    }
