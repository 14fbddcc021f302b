import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Ranking, Request, Step
from esstack.core import Product
from esstack.ranking.rescoring import Rescorer, ScoreInterpolation
from esstack.ranking.understanding.negated_words import find_negation
from esstack.ranking.understanding.negation_score import negation_score


@pytest.mark.parametrize(
    ("query", "unwanted"),
    [
        ("Bottle WITHOUT a straw for kids", ("straw",)),
        ("shampoo without sulfates or parabens", ("sulfates", "parabens")),
        ("non-stick pan", ("stick",)),
        ("chair no arm rest", ("arm",)),
        ("pan without coating cast iron", ("coating",)),
        ("chocolate no sugar added", ("sugar",)),
        ("thermostat without c wire", ("wire",)),
        ("funda sin cordón para móvil", ("cordón",)),
        ("zapatillas sin cordones mujer", ("cordones",)),
        ("toys not from china", ("china",)),
        ("do not disturb sign", None),
        ("no show socks", None),
        ("no. 2 pencils", None),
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
        ("Cordless lamp", "", 0.5),
        ("Cord-free lamp", "", 0.5),
        ("Lamp, no plugs or cords", "", 0.5),
        ("Record lamp", "", 0),
        ("Lamp", "Has a long cord", -0.8),
        ("Lamp", "Cord not included", 0.4),
        ("Lamp with cord, BPA free", "", -1),
        ("Cord and plug free lamp", "", 0.5),
        ("Anti-slip lamp with cord", "", -1),
        ("Lamp, no glare, with cord", "", -1),
        ("Cordless drill", "", 0),
        ("Uncorded lamp", "", 0.5),
    ],
)
def test_whether_a_product_has_it(title, description, expected):
    assert (
        negation_score(Product("1", title, description=description), find_negation("lamp without cord"))
        == expected
    )


def test_the_blend_puts_the_product_without_it_first():
    products = {"a": Product("a", "Mug with lid"), "b": Product("b", "Mug"), "c": Product("c", "Mug, no lid")}
    ranking, blend = (
        Ranking((Step.in_order("bm25", "abc"),), products),
        ScoreInterpolation(0.5, {"bm25": 1}, 0, 2.5),
    )
    requests = [Request("mug"), Request("mug without lid", annotations=(find_negation("mug without lid"),))]
    orders = [Step.by_score("", blend.scores(r, ranking, {"a": 3, "b": 1, "c": 2})).ids for r in requests]
    assert orders[0][0] == "a" and orders[1] == ("c", "b", "a")
    strict = Rescorer(ScoreInterpolation(0.5, {"bm25": 1}, 0, 5), depth=2)
    assert [set(r.ids[:2]) for r in strict.rerank(requests, [ranking] * 2)] == [{"a", "b"}, {"b", "c"}]


@given(
    st.lists(st.sampled_from(["no", "not", "without", "or", "a", "-", "lid", "(", "2", "sin", "for"])),
    st.text(),
)
def test_any_query_and_title_give_a_freedom_in_range(words, title):
    negation = find_negation(" ".join(words))
    assert negation is None or -1 <= negation_score(Product("1", title), negation) <= 1
