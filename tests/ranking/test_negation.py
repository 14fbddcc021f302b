import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Ranking, Step
from esstack.negation import find_negation, freedom
from esstack.ranking.blending import Blend
from esstack.records import Product


@pytest.mark.parametrize(
    ("query", "unwanted"),
    [
        ("Bottle WITHOUT a straw for kids", ("straw",)),
        ("shampoo without sulfates or parabens", ("sulfates", "parabens")),
        ("non-stick pan", ("stick",)),
        ("chair no arm rest", ("arm rest",)),
        ("funda sin cordón para móvil", ("cordón",)),
        ("no show socks", None),
        ("pencils no. 2", None),
        ("chanel no 5", None),
        ("notebook nonsense", None),
        ("without you", None),
    ],
)
def test_what_a_query_rules_out(query, unwanted):
    negation = find_negation(query)
    assert (negation and negation.unwanted) == unwanted


@pytest.mark.parametrize(
    ("title", "description", "expected"),
    [
        ("Lamp with 6 ft cord", "", -1),
        ("Corded lamp", "", -1),
        ("Cordless lamp", "", 1),
        ("Cord-free lamp", "", 1),
        ("Lamp, no plugs or cords", "", 1),
        ("Record lamp", "", 0),
        ("Lamp", "Has a long cord", -0.5),
        ("Lamp", "Cord not included", 0.5),
    ],
)
def test_whether_a_product_has_it(title, description, expected):
    assert (
        freedom(Product("1", title, description=description), find_negation("lamp without cord")) == expected
    )


def test_the_blend_puts_the_product_without_it_first():
    products = {"a": Product("a", "Mug with lid"), "b": Product("b", "Mug"), "c": Product("c", "Mug, no lid")}
    ranking, blend = Ranking((Step.in_order("bm25", "abc"),), products), Blend(0.5, {"bm25": 1}, 0, 2.5)
    orders = [
        Step.by_score("", blend.scores(query, ranking, [3, 2, 1])).ids for query in ("mug", "mug without lid")
    ]
    assert orders == [("a", "b", "c"), ("c", "b", "a")]


@given(
    st.lists(st.sampled_from(["no", "not", "without", "or", "a", "-", "lid", "(", "2", "sin", "for"])),
    st.text(),
)
def test_any_query_and_title_give_a_freedom_in_range(words, title):
    negation = find_negation(" ".join(words))
    assert negation is None or -1 <= freedom(Product("1", title), negation) <= 1
