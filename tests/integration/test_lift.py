import random
from datetime import date, timedelta
from itertools import combinations
from statistics import pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import Product, Ranking, Request, Step
from esstack.core.errors import UsageError
from esstack.core.rankings import MatchSet
from esstack.ranking.lift import GREATEST_STRENGTH, Lift
from tests.support.catalogues import ids, load

KINDS = {"sales": "number", "price": "number", "stock": "number", "added": "date", "new": "boolean"}


def mug(number):
    draw = random.Random(number)
    values = {
        "sales": int(draw.paretovariate(0.5)),
        "price": draw.randrange(500, 9000) / 100,
        "stock": draw.choice([0, 1, 500]),
        "added": str(date(2024, 1, 1) + timedelta(draw.randrange(700))),
        "new": draw.random() < 0.3,
    }
    return Product(f"m{number:02}", "Coffee mug", locale="us", attributes=values if number else {})


MUGS = [mug(number) for number in range(25)]
OTHERS = [
    Product(f"o{number}", title, locale="us", attributes={"sales": 10**6})
    for number, title in enumerate(
        ["Coffee table", "Coffee grinder", "Mug rack for coffee shops, oak", "Sofa"]
    )
]


@pytest.fixture(scope="module")
def shop(stack):
    yield load(stack, "lifted", MUGS + OTHERS, attributes=KINDS).index
    stack.drop("lifted")


def lift_by(stack, index, fields):
    return Lift(stack.builder(index).index, fields.split(","), 30)


@pytest.mark.parametrize("reranker", [None, "none"])
def test_a_best_seller_does_not_pass_better_matches(stack_with, shop, reranker):
    hits = stack_with(lift="sales", reranker=reranker).search("coffee mug", index=shop, top=15)
    assert {hit.title for hit in hits} == {"Coffee mug"}


@pytest.mark.parametrize("field", ["sales", "-price", "added", "-added", "new", "-new", "stock", "-stock"])
def test_equal_matches_and_a_page_with_no_query_follow_the_field(stack_with, shop, field):
    stack, name = stack_with(lift=field, depth=30), field.removeprefix("-")
    searched = stack.search("coffee mug", index=shop, top=len(MUGS))
    browsed = stack.search(index=shop, filters=["price>0"], top=len(MUGS))
    for hits in (searched, browsed):
        values = [value for hit in hits if hit.id[0] == "m" and (value := hit.value(name)) is not None]
        values = [value > 0 for value in values] if name == "stock" else values
        assert len(values) > 20 and values == sorted(values, reverse=field == name)


@pytest.mark.parametrize("field", ["added", "-added"])
def test_dates_may_lie_centuries_apart(stack_with, name, field):
    stack, days = stack_with(lift=field), ["1813-01-28", "1970-01-01", "2024-05-01", "9999-12-31"]
    books = [Product(day, "Novel", locale="us", attributes={"added": day}) for day in days]
    load(stack, name, books, attributes={"added": "date"})
    assert ids(stack.search(index=name, facets=["added"])) == sorted(days, reverse=field == "added")


def test_any_stock_is_as_good_as_much(stack, shop):
    bonus = lift_by(stack, shop, "stock").bonus
    none, one, many, by_variant = (bonus(Product("", attributes={"stock": n})) for n in (0, 1, 500, [0, 2]))
    assert none < bonus(Product("")) == 0 < one == many == by_variant


def test_pages_below_the_ranked_window_go_on_in_the_order_of_the_bonus(stack_with, shop):
    fields = "sales,-price^2,added,stock^0.5"
    stack = stack_with(lift=fields, depth=5, reranker="none")
    pages = [stack.search(index=shop, facets=["brand"], top=5, offset=offset) for offset in range(0, 30, 5)]
    bonuses = [lift_by(stack, shop, fields).bonus(hit.product) for page in pages for hit in page]
    assert len(bonuses) == len(MUGS + OTHERS)
    assert bonuses == pytest.approx(sorted(bonuses, reverse=True), abs=1e-4)


@given(st.lists(st.tuples(st.floats(-9, 9), st.booleans()), max_size=len(MUGS)))
def test_only_matches_that_are_close_trade_places(stack, shop, hits):
    step = Step.by_score("model", {one.id: score for one, (score, _) in zip(MUGS, hits, strict=False)})
    matches = frozenset(one.id for one, (_, is_match) in zip(MUGS, hits, strict=False) if is_match)
    before = Ranking((step,), {one.id: one for one in MUGS}, matches=MatchSet(matches, {}))
    (after,) = lift_by(stack, shop, "sales^99,new^99").rerank([Request("mug")], [before])
    assert sorted(after.ids) == sorted(step.ids)
    assert all(id == old for id, old in zip(after.ids, step.ids, strict=True) if old not in matches)
    scores = [step.scores[id] for id in after.ids if id in matches]
    allowed = GREATEST_STRENGTH * max(pstdev(step.scores.values() or [0]), 1e-9) + 1e-9
    assert all(later - earlier <= allowed for earlier, later in combinations(scores, 2))


def test_it_stands_before_the_rules_and_has_a_flag(cli, stack_with, shop):
    stack = stack_with(lift="sales", rules=[{"action": "pin", "ids": ["m00"]}])
    assert stack.pipeline(shop).stages[-3:] == ["cross_encoder", "lift", "rules"]
    assert ids(stack.search("coffee mug", index=shop))[0] == "m00"
    cheapest = min(MUGS[1:], key=lambda one: one.attributes["price"])
    assert (
        cli.json("search", "coffee mug", "--index", shop, "--lift", "-price")["hits"][0]["id"] == cheapest.id
    )


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("brand", "holds text"),
        ("rating", "no field 'rating'"),
        ("sales^0", "above 0"),
        ("sales^x", "above 0"),
    ],
)
def test_a_field_that_cannot_lift_is_refused(stack_with, shop, field, cause):
    with pytest.raises(UsageError, match=cause):
        stack_with(lift=field).search("mug", index=shop)


def test_an_external_index_with_its_own_date_format_and_a_later_product(stack_with, name):
    stack = stack_with(lift="added,unused", reranker="none")
    properties = {"added": {"type": "date", "format": "dd.MM.yyyy"}, "unused": {"type": "long"}}
    stack.client.indices.create(index=name, mappings={"properties": properties | {"title": {"type": "text"}}})

    def add(id, day):
        stack.client.index(index=name, id=id, document={"title": "Mug", "added": day}, refresh=True)

    for id, day in {"a": "05.01.2024", "b": "01.06.2025", "c": "20.11.2024"}.items():
        add(id, day)
    assert ids(stack.search("mug", index=name)) == ["b", "c", "a"]
    add("d", "01.01.2026")
    browsed = ids(stack.search(index=name, facets=["unused"]))
    assert set(browsed[:2]) == {"b", "d"} and browsed[2:] == ["c", "a"]
    stack.client.indices.delete(index=name)
