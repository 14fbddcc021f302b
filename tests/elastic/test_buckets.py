"""The choice of a numeric facet's buckets, and the keys that spellings share."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.index.buckets import ALL_RANGES, EVERYTHING, NARROW_RANGES, choose_buckets
from esstack.index.words.spellings import value_key


def having(products, low, high):
    return sum(any(low <= value < high for value in values) for values in products)


def buckets_of(products, asked):
    ranges = [EVERYTHING, *(bounds for ranges in asked for bounds in ranges)]
    counts = {bounds: count for bounds in ranges if (count := having(products, *bounds))}
    return choose_buckets(counts, min(map(min, products)), max(map(max, products)))


NUMBERS = st.floats(-1e12, 1e12) | st.floats(0, 200) | st.integers(0, 20)


@given(
    st.lists(st.lists(NUMBERS, min_size=1, max_size=3), min_size=1, max_size=20),
    st.sampled_from([ALL_RANGES, NARROW_RANGES]),
)
def test_buckets_adjoin_cover_every_value_and_count_products(products, asked):
    buckets = buckets_of(products, asked)
    assert [b["to"] for b in buckets[:-1]] == [b["from"] for b in buckets[1:]]
    assert buckets[0]["from"] <= min(map(min, products)) <= max(map(max, products)) < buckets[-1]["to"]
    assert all(0 < b["count"] == having(products, b["from"], b["to"]) for b in buckets)


@pytest.mark.parametrize("median", [3, 30, 800, 50_000])
@pytest.mark.parametrize("variants", [(1,), (1, 1.2, 1.5)])
def test_skewed_prices_get_about_five_even_buckets(median, variants):
    chance = random.Random(0)
    prices = [median * chance.lognormvariate(0, 1) for _ in range(500)]
    buckets = buckets_of([[price * factor for factor in variants] for price in prices], ALL_RANGES)
    assert 4 <= len(buckets) <= 7
    counts = [bucket["count"] for bucket in buckets]
    assert max(counts) < 0.45 * sum(counts)


@pytest.mark.parametrize(
    "spellings", [("OtterBox", "otter box"), ("Bébé", "BEBE"), ("128 GB", "128gb"), ("Insignia™", "Insignia")]
)
def test_spellings_of_one_value_share_a_key(spellings):
    assert len(set(map(value_key, spellings))) == 1


@pytest.mark.parametrize("values", [("C", "C++"), ("1 1/2", "11/2"), ("1.5", "15"), ("パン", "ハン")])
def test_different_values_keep_different_keys(values):
    assert len(set(map(value_key, values))) == 2
