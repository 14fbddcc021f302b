import random

from hypothesis import given
from hypothesis import strategies as st

from esstack.core import Product
from esstack.core.settings.rules import Cap, Rule
from esstack.ranking.rules import arrange, capped
from esstack.server.experiments import team_draft

lists = st.lists(st.sampled_from("abcdefghij"), unique=True)
rules = st.builds(
    Rule,
    action=st.sampled_from(["pin", "boost", "bury", "block"]),
    ids=lists.filter(bool),
    where=st.just(()),
    places=st.integers(1, 9),
)


@given(lists, st.lists(rules, max_size=5))
def test_only_pins_add_and_only_blocks_remove(ids, picked):
    order, _ = arrange(ids, [(rule, rule.ids) for rule in picked])
    pinned, blocked = (
        {id for rule in picked if rule.action == action for id in rule.ids} for action in ("pin", "block")
    )
    assert sorted(order) == sorted((set(ids) | pinned) - blocked)
    assert set(order[: len(pinned - blocked)]) == pinned - blocked


@given(st.lists(st.sampled_from("xyz")))
def test_a_cap_loses_nothing(brands):
    products = [Product(str(n), brand=brand) for n, brand in enumerate(brands)]
    assert sorted(p.id for p in capped(products, Cap(most=1, top=3), ())) == sorted(p.id for p in products)


@given(lists, lists, st.integers(0, 99))
def test_a_draft_shows_each_product_once_and_is_even_at_every_depth(a, b, seed):
    teams = team_draft(a, b, random.Random(seed))
    assert set(teams) == set(a) | set(b)
    picks = list(teams.values())
    assert all(abs(picks[:n].count("A") - picks[:n].count("B")) <= 1 for n in range(len(picks) + 1))
