from collections import Counter

import pytest

from esstack.core import Product
from esstack.core.errors import UsageError
from tests.support.catalogues import ids, load
from tests.support.service import every_page, serving


@pytest.fixture(scope="module")
def mugs(stack):
    products = [
        Product(
            f"m{n:02}",
            f"Coffee mug {n}",
            "Acme" if n % 2 else f"Brand{n}",
            locale="us",
            attributes={"price": n, "family": f"f{n % 30}"},
        )
        for n in range(60)
    ]
    lamp = Product("lamp", "Car tyre", locale="us", attributes={"price": 99})
    return load(stack, "mugs", [*products, lamp], attributes={"price": "number", "family": "keyword"}).index


def ranked(stack, index, text="coffee mug", top=100, **options):
    return ids(stack.search(text, index=index, top=top, **options))


def test_pin_boost_bury_and_block(stack, stack_with, mugs):
    plain = ranked(stack, mugs)
    ruled = stack_with(
        rules=[
            {"action": "pin", "query": "Coffee  MUG", "ids": ["lamp", "gone", plain[9]]},
            {"action": "boost", "query_contains": "mug", "ids": [plain[6]], "places": 3},
            {"action": "bury", "ids": [plain[0]]},
            {"action": "block", "where": [f"id={plain[9]}"]},
        ]
    )
    assert ranked(ruled, mugs) == [
        "lamp",
        *plain[1:3],
        plain[6],
        *plain[3:6],
        *plain[7:9],
        *plain[10:],
        plain[0],
    ]
    assert "lamp" not in ranked(ruled, mugs, "coffee mugs") + ranked(ruled, mugs, filters=["price<50"])


def test_collapse_and_cap(stack_with, mugs):
    acme_first = [{"action": "boost", "where": ["brand=Acme"], "places": 100}]
    hits = stack_with(rules=acme_first, collapse="Family", cap={"most": 2}).search(
        "coffee mug", index=mugs, top=100
    )
    assert len(hits) == len({hit.product.attributes["family"] for hit in hits}) == 30
    assert Counter(hit.product.brand for hit in hits[:10])["Acme"] == 2


def test_a_block_holds_on_every_page_and_in_every_order(stack_with, mugs, tmp_path):
    with serving(
        stack_with(depth=10, rules=[{"action": "block", "where": ["brand=acme"]}]), mugs, tmp_path
    ) as client:
        for parameters in ({}, {"sort": "price"}):
            hits = every_page(client, "mug", top=7, **parameters)
            assert sorted(hit["id"] for hit in hits) == [f"m{n:02}" for n in range(0, 60, 2)]


def test_evaluate_shows_what_rules_cost(cli, demo, tmp_path):
    (tmp_path / "rules.toml").write_text('[[rules]]\naction = "bury"\nwhere = ["price>20"]\n')
    *_, before, rules = cli.json(
        "evaluate", "--index", demo, "--out", tmp_path / "out", "--config", tmp_path / "rules.toml"
    )["stages"]
    assert (rules["name"], rules["against"][before["name"]]["difference"] < -0.2) == ("rules", True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rules": [{"action": "block"}]}, "needs `ids` or `where`"),
        ({"rules": [{"action": "bury", "where": ["cost>1"]}]}, "no field 'cost'"),
    ],
)
def test_a_bad_rule_is_refused_before_any_search(stack_with, mugs, settings, cause):
    with pytest.raises(UsageError, match=cause):
        stack_with(**settings).pipeline(mugs)
