import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import Product, Request
from esstack.training.neural import queries
from esstack.training.neural.distill import Distill
from esstack.training.neural.model_comparison import calibration_error
from esstack.training.neural.queries import Generated
from esstack.training.neural.sampling import ambiguous_negative, positives_by_query, ranked_negatives

IDS = st.integers(0, 130).map(str)
MUG = Product("1", "Mug")


@given(st.permutations([str(n) for n in range(130)]), st.sets(IDS), st.integers(0, 150), st.integers())
def test_ranked_negatives_are_from_ranks_10_to_100_and_never_positive(ranked, positives, count, seed):
    mined = ranked_negatives(ranked, positives, count, random.Random(seed))
    allowed = {id for rank, id in enumerate(ranked, 1) if 10 <= rank <= 100} - positives
    assert set(mined) <= allowed
    assert len(set(mined)) == len(mined) == min(count, len(allowed))


@given(st.dictionaries(IDS, st.floats(-1e6, 1e6, width=32)), st.sets(IDS), IDS, st.integers())
def test_an_ambiguous_negative_is_never_a_positive(scores, positives, positive, seed):
    allowed = set(scores) - positives - {positive}
    assert ambiguous_negative(scores, positive, positives, random.Random(seed)) in (allowed or {None})


def test_ambiguous_negatives_score_near_the_positive():
    scores, chance = {"above": 0.9, "positive": 0.5, "near": 0.49, "below": 0.1}, random.Random(0)
    drawn = Counter(ambiguous_negative(scores, "positive", (), chance) for _ in range(1000))
    assert drawn["near"] > 2 * max(drawn["above"], drawn["below"]) > 0


def test_one_text_under_two_filters_shares_its_positives():
    requests = {"a": Request("Mug"), "b": Request("mug ", filters=("price<5",)), "c": Request("cup")}
    gains = {"a": {"1": 3, "2": 0}, "b": {"3": 1}, "c": {"4": 2}}
    eval_set = SimpleNamespace(requests=requests, scorer=SimpleNamespace(gains=gains))
    assert positives_by_query(eval_set) == {"a": {"1", "3"}, "b": {"1", "3"}, "c": {"4"}}


@given(st.builds(Product, st.just("1"), *[st.text(max_size=60)] * 6), st.integers())
def test_a_generated_query_has_only_the_products_words(product, seed):
    words = queries.from_own_words(product, random.Random(seed)).split()
    assert len(words) == len(set(words)) <= 7
    assert all(word.casefold() in product.text().lower().casefold() for word in words)


def test_repeats_and_judged_queries_are_removed():
    made = [Generated(text, MUG) for text in ("red mug", "Mug, red", "", "steel bottle", "mug")]
    assert [q.text for q in queries.without_repeats(made, ["Bottle STEEL"])] == ["red mug", "mug"]


def test_the_least_plausible_of_each_length_are_removed():
    made = [Generated(text, MUG) for text in [*"abcde", *(f"{letter} mug" for letter in "abcde")]]
    kept = queries.most_plausible(made, [-5, -9, -4, -3, -2, 9, 8, 7, 1, 6])
    assert {q.text for q in made} - {q.text for q in kept} == {"b", "d mug"}


def test_calibration_error():
    assert calibration_error([0, 0, 20], [0, 1, 1]) == pytest.approx(0, abs=1e-6)
    assert calibration_error([-20, 20], [0.5, 0.5]) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("verdict", "difference", "trained_ms", "wins"),
    [
        ("undecided", -0.004, 20, True),
        ("undecided", -0.02, 20, False),
        ("undecided", 0.001, 39, False),
        ("worse", -0.004, 20, False),
        ("better", 0.03, 40, True),
    ],
)
def test_a_student_wins_if_it_is_faster_and_not_worse(verdict, difference, trained_ms, wins):
    result = SimpleNamespace(verdict=verdict, difference=difference)
    assert Distill.wins(None, result, 40, trained_ms) is wins
