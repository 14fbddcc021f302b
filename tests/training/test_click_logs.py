"""Reading a log, its bias, and what it tells without a model. The clicks are simulated."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import Request
from esstack.core.errors import DataError
from esstack.data.click_files import read_clicks
from esstack.data.clicks import UNKNOWN, ClickLogBuilder
from esstack.data.judgment_files import read_judgments
from esstack.data.tables.table import Dialect
from esstack.ranking.learned.columns import matrix
from esstack.server.click_log import ClickLog
from esstack.training.clicks.click_counts import judgments_store, popularity, write_judgments
from esstack.training.clicks.learning import learn
from esstack.training.clicks.off_policy import estimate_value
from esstack.training.clicks.position_bias import assumed, estimate_bias
from tests.support import shoppers

IDS = [f"p{number}" for number in range(10)]
POSITIONS = np.arange(1, 11)
RANDOM = np.random.default_rng(0)
GAINS = {f"q{q}": dict(zip(IDS, RANDOM.random(10), strict=True)) for q in range(60)}
BEST = {query: sorted(IDS, key=gains.get, reverse=True) for query, gains in GAINS.items()}
ARBITRARY = dict.fromkeys(GAINS, IDS)


def read(tmp_path, text, **columns):
    (tmp_path / "log.csv").write_text(text)
    return read_clicks(tmp_path / "log.csv", Dialect(), columns, ("query", "position", "clicks"))


def simulated(orders, count, **options):
    return shoppers.as_clicks(shoppers.searches(orders, GAINS, count, 0, **options))


def test_impressions_with_usual_headers(tmp_path):
    log = read(
        tmp_path,
        "Search Term;SKU;Rank;Clicked;Add to cart;Ordered;Date\n"
        "Red  Mug;007;0;yes;1;1;31.01.2025 10:00\nred mug;008;1;no;;;2025-01-31T10:00:30Z\n",
    )
    assert (log.requests, log.ids) == ([Request("red mug")], ["007", "008"])
    assert (log.position.tolist(), log.clicks.tolist(), log.reward.tolist()) == ([1, 2], [1, 0], [7, 0])
    assert np.diff(log.time).tolist() == [30]


@pytest.mark.parametrize("time", ["2025-01-31 12:00:00 UTC", "1738324800", "1738324800000", "45688.5"])
def test_times_as_exports_write_them(tmp_path, time):
    assert read(tmp_path, f"query,id,rank,clicks,time\nmug,a,1,1,{time}\n").time[0] == 1738324800


def test_counts_with_a_named_column(tmp_path):
    log = read(tmp_path, 'query,id,where,impressions,clicks\nmug,a,2.6,"1,200",30\n', position="where")
    assert (log.position[0], log.shown[0], log.reward[0], log.is_timed) == (3, 1200, 30, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query,id,clicks\nmug,a,1\n", "--column position=HEADER"),
        ("query,id,rank,clicks\nmug,a,1,1\nmug,b,top,1\n", "row 3: 'top' is not a position"),
        ("query,id,rank,clicks\nmug,a,1,0.3\n", "row 2: '0.3' is neither a count"),
        ("query,id,rank,clicks\nmug,a,1,0\n", "no click"),
        ("query,id,rank,clicks,date\n", "no click"),
        ("query,id,rank,clicks,date\nmug,a,1,1,01/02/2025\n", "--dates"),
        ("query,id,rank,clicks,date\nmug,a,1,1,soon\n", "row 2: 'soon' is not a time"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


def test_the_services_swaps_reveal_the_bias_though_no_query_repeats(tmp_path):
    log = ClickLog(tmp_path / "clicks.jsonl")
    short = {query: ids[:3] for query, ids in BEST.items()}
    for number, (_, page, swapped, actions) in enumerate(
        shoppers.searches([short], GAINS, 4000, 0, swap_rate=0.8)
    ):
        search = log.search(f"query {number}", "", page, 0, {"swapped_with": swapped} if swapped else {})
        for at in np.flatnonzero(actions[:, 0]).tolist() * 2:  # Every click is a double click.
            log.event("click", search, "", page[at], at + 1)
    log.search("by price", "", ["cheap"], 0, {"sort": "price"})
    with (tmp_path / "clicks.jsonl").open("a") as file:
        file.write('{"cut sh')
    clicks = read_clicks(tmp_path / "clicks.jsonl", Dialect(), None, ())
    assert (clicks.reward.max(), clicks.position[-1]) == (1, UNKNOWN)
    bias = estimate_bias(clicks.only(clicks.position > 0))
    assert bias.source == "from random swaps"
    assert bias.propensity(POSITIONS[:3]) == pytest.approx([1, 1 / 2, 1 / 3], rel=0.2)


def test_two_rankers_reveal_the_bias_where_click_rates_mislead():
    power, fold = 0.5, 0.6
    clicks = simulated([BEST, ARBITRARY], 15_000, power=power, fold=fold)
    assert estimate_bias(clicks).propensity(POSITIONS) == pytest.approx(
        shoppers.propensity(power, fold), rel=0.1
    )
    rates = np.bincount(clicks.position, clicks.clicks)[1:]
    assert rates[-1] / rates[0] < 0.6 * shoppers.propensity(power, fold)[-1]


def test_a_log_that_cannot_reveal_the_bias_gives_none():
    assert estimate_bias(simulated([BEST], 3000)) is None
    assert estimate_bias(simulated([BEST], 30, swap_rate=0.3)) is None
    first_never_moves = {query: [ids[0], *ids[:0:-1]] for query, ids in BEST.items()}
    assert estimate_bias(simulated([BEST, first_never_moves], 3000)) is None


@given(st.lists(st.integers(0, 5), min_size=2, max_size=30), st.floats(0, 1))
def test_a_split_keeps_every_row_and_no_future(times, share):
    gatherer = ClickLogBuilder()
    for time in times:
        gatherer.add(0, "a", 1, "", UNKNOWN, 1, 1, 1, time)
    early, late = gatherer.finish("").split(share)
    assert sorted([*early.time, *late.time]) == sorted(times)
    assert len(set(times)) == 1 or early.time.max() < late.time.min()


def test_the_value_of_a_ranking_that_was_never_shown_is_estimated():
    clicks = simulated([ARBITRARY], 10_000)
    orders = {query: BEST[request.text] for query, request in enumerate(clicks.requests)}
    value, truth = estimate_value(clicks, assumed(1), orders), simulated([BEST], 10_000).reward.sum() / 10_000
    assert value.logged < value.ips_interval[0] < truth < value.ips_interval[1]
    assert (value.coverage, value.snips) == pytest.approx((1, value.ips))
    partly = estimate_value(clicks, assumed(1), {query: ["new", *ids] for query, ids in orders.items()})
    assert partly.coverage == pytest.approx(1 - 1 / shoppers.propensity().sum())
    assert partly.ips < partly.snips_interval[0] < partly.snips < partly.snips_interval[1]


def test_judgments_are_debiased_and_leave_the_unseen_unjudged(tmp_path):
    rows = "=mug,top,1,100,20\n=mug,deep,10,100,6\n=mug,bad,2,100,0\n=mug,glimpsed,9,2,0\nsofa,a,1,90,0\n"
    write_judgments(
        judgments_store(tmp_path), read(tmp_path, f"query,id,rank,impressions,clicks\n{rows}"), assumed(1)
    )
    (query,) = read_judgments([tmp_path / "click-judgments.csv"], Dialect()).queries
    assert (query.text, query.grades, query.traffic) == ("=mug", {"top": 1, "deep": 3, "bad": 0}, 100)
    assert set(query.by_model.values()) == {"debiased clicks"}


def test_popularity_names_no_query_and_is_neutral_without_a_past(tmp_path):
    log = read(tmp_path, "query,id,rank,impressions,clicks\nmug,a,1,100,10\nmug,b,2,100,10\n")
    past = popularity(log, assumed(1))
    here, elsewhere = past(Request("Mug"), None, ["a", "b", "new"]).values()
    assert here[0] < here[2] == 1 < here[1]
    assert elsewhere.tolist() == [1, 1, 1]
    assert "mug" not in json.dumps(vars(past))


def features_of(clicks):
    """One tells relevance, and one the logged position."""
    return {
        query: (
            IDS,
            {"prior": np.zeros(10), "good": np.array([*GAINS[request.text].values()]), "logged": -POSITIONS},
        )
        for query, request in enumerate(clicks.requests)
    }


def test_both_corrections_unlearn_the_logged_order():
    clicks = simulated([ARBITRARY], 5000)
    candidates, agreement = features_of(clicks), {}
    for correction in ("none", "ipw", "pal"):
        booster, names, _ = learn(
            replace(clicks, time=0 * clicks.time), assumed(1), candidates, correction, 0
        )
        rows = np.vstack([matrix(columns, names) for _, columns in candidates.values()])
        agreement[correction] = np.corrcoef(booster.predict(rows), rows[:, names.index("logged")])[0, 1]
    assert agreement["none"] > 0.4
    assert max(abs(agreement["ipw"]), abs(agreement["pal"])) < 0.2


def test_popularity_comes_only_from_the_past():
    clicks = simulated([ARBITRARY], 3000)
    # The early queries are not the late ones, so a feature that varies would have seen its own labels.
    clicks = replace(clicks, time=clicks.query.astype(float))
    booster, names, _ = learn(clicks, assumed(1), features_of(clicks), "ipw", 0)
    assert booster.feature_importance()[names.index("clicks for this query")] == 0
