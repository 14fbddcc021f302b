import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import JudgedQuery, Product
from esstack.evaluation.judging import agreement
from esstack.evaluation.judging.calibration import Compared, stage_order
from esstack.evaluation.judging.jury import AggregatedLabel, Vote, label_order

GRADES = (2.0, 1.0, 0.0)


def vote(grade, order=GRADES, model="m"):
    return Vote(model, order, {each: float(each == grade) for each in GRADES})


def test_kappa_on_paper():
    # They agree on 0.7, and would by chance on 0.5.
    assert agreement.kappa(np.array([[20, 5], [10, 15]])) == pytest.approx(0.4)
    # Squared distances: 4 observed, against what the margins would give.
    matrix = np.array([[2, 0, 1], [0, 1, 0], [0, 0, 2]])
    by_chance = (3 * 1 + 3 * 3 * 4 + 1 * 2 + 1 * 3 + 2 * 2 * 4 + 2 * 1) / 6
    assert agreement.kappa(matrix, weighted=True) == pytest.approx(1 - 4 / by_chance)


def test_a_judge_with_one_answer_scores_nothing_however_often_it_is_right():
    assert agreement.kappa(np.array([[95, 0], [5, 0]])) == 0
    assert agreement.kappa(np.array([[100, 0], [0, 0]])) is None


def test_the_interval_counts_queries_and_not_pairs():
    right, wrong = np.array([[5, 0], [0, 5]]), np.array([[0, 5], [5, 0]])
    few = agreement.kappa_interval([right * 50, right * 50, wrong * 50])
    many = agreement.kappa_interval([right, right, wrong] * 50)
    assert few[0] < many[0] < 1 / 3 < many[1] < few[1]


@given(st.lists(st.tuples(st.sampled_from(GRADES), st.sampled_from(GRADES)), min_size=1), st.booleans())
def test_kappa_is_symmetric_and_bounded(pairs, weighted):
    matrix = agreement.confusion(pairs, GRADES)
    value = agreement.kappa(matrix, weighted=weighted)
    assert value == agreement.kappa(matrix.T, weighted=weighted)
    assert value is None or -1 - 1e-9 <= value <= 1


def test_central_tendency():
    found = agreement.central_tendency(agreement.confusion([(2, 1), (2, 1), (0, 1), (2, 2)], GRADES), GRADES)
    assert found == {
        "middle_share": {"people": 0, "judge": 0.75},
        "mean_grade": {"people": 1.5, "judge": 1.25},
    }


def test_position_bias():
    other = (0.0, 2.0, 1.0)
    first, steady = AggregatedLabel([vote(2), vote(0, other)]), AggregatedLabel([vote(1), vote(1, other)])
    assert agreement.position_bias([first], ["m"]) == {"first": 1, "last": -0.5, "changed": 1}
    assert agreement.position_bias([steady], ["m"]) == {"first": 0, "last": 0, "changed": 0}
    assert agreement.position_bias([AggregatedLabel([vote(2), vote(0, model="n")])], ["m", "n"]) is None


@pytest.mark.parametrize(("cast", "grade"), [((2, 2, 0), 2), ((2, 1, 0), 1), ((2, 1), 1), ((0, 2), 0)])
def test_votes_are_counted(cast, grade):
    assert AggregatedLabel([vote(each) for each in cast]).grade == grade


@given(st.text(), st.integers(1, 9))
def test_each_repeat_has_another_label_first(query, repeat):
    order = label_order(GRADES, query, repeat)
    assert sorted(order) == sorted(GRADES)
    assert order == label_order(GRADES, query, repeat)
    assert order[0] != label_order(GRADES, query, repeat - 1)[0]


def test_a_judge_that_praises_everything_does_not_order_the_stages_as_people_do():
    queries = [JudgedQuery(str(number), "q", {}) for number in range(12)]
    by_query = {
        q.id: [
            Compared(q, Product(id), grade, AggregatedLabel([vote(2)]))
            for id, grade in (("good", 2), ("bad", 0))
        ]
        for q in queries
    }
    better = {q.id: ["good", "unlabelled", "bad"] for q in queries}
    worse = {q.id: ["bad", "good"] for q in queries} | {"0": ["bad"], "1": []}
    order = stage_order(by_query, {"worse": worse, "better": better}, GRADES, 2)
    assert (order["queries"], order["alike"]) == (10, 0)
    assert order["swapped"] == [{"stages": ["better", "worse"], "clear_to_people": True}]
