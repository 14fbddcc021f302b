import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Ranking, Request, Step
from esstack.core import Product
from esstack.models.text import condense, needless_words
from esstack.ranking.fusion import linear_fusion, reciprocal_rank_fusion
from esstack.ranking.rescoring import ScoreInterpolation

scores = st.dictionaries(st.sampled_from("abcdefgh"), st.floats(-50, 50), max_size=8)


def ranking(titles, **by_id):
    return Ranking((Step.by_score("bm25", by_id),), {id: Product(id, titles.get(id, "")) for id in by_id})


def test_rrf_counts_ranks_from_one():
    """redbox 203"""
    fused = reciprocal_rank_fusion([Step("a", ("1", "2", "3")), Step("b", ("1", "3"))], [1, 1], k=1)
    assert fused == pytest.approx({"1": 1.0, "3": 0.5833, "2": 0.3333}, abs=1e-4)


def test_a_list_that_lacks_a_product_adds_nothing_to_it():
    """semantic-router 3989"""
    lists = [Step.by_score("bm25", {"a": 10, "b": 5}), Step.by_score("dense", {"c": 0.9})]
    assert linear_fusion(lists, [0.7, 0.3]) == {"a": 0.7, "b": 0, "c": 0.3}


@given(scores, scores)
def test_fusion_keeps_every_product_and_stays_in_range(first, second):
    lists = [Step.by_score("a", first), Step.by_score("b", second)]
    for fused in (linear_fusion(lists, [0.5, 0.5]), reciprocal_rank_fusion(lists, [1, 1], 1)):
        assert set(fused) == set(first) | set(second)
        assert all(0 <= score <= 1 for score in fused.values())


@given(scores, st.lists(st.floats(-20, 20), max_size=8), st.floats(0, 1))
def test_reranking_reorders_the_head_and_keeps_the_tail(first, logits, share):
    before, depth = ranking(dict.fromkeys(first, "red mug"), **first), min(len(logits), len(first))
    blended = ScoreInterpolation(share, {"bm25": 1}, 0.75).scores(
        Request("mug"), before, dict(zip(before.ids, logits, strict=False))
    )
    after = before.with_head(Step.by_score("cross_encoder", blended))
    assert np.isfinite(list(blended.values())).all()
    assert (set(after.ids[:depth]), after.ids[depth:]) == (set(before.ids[:depth]), before.ids[depth:])


def test_a_product_rises_with_the_products_that_are_like_it():
    titles = {"a": "oak dining table", "b": "steel lamp", "c": "oak dining table large", "d": "rug"}
    before = ranking(titles, a=9, b=5, c=5, d=0)
    alone, together = (
        ScoreInterpolation(0.5, {"bm25": 1}, weight).scores(
            Request("mug"), before, {"a": 4, "b": 1.1, "c": 1, "d": -5}
        )
        for weight in (0, 0.75)
    )
    assert alone["b"] > alone["c"]
    assert together["c"] > together["b"] == alone["b"]


def test_condensing_keeps_sizes_and_negations():
    text = 'Drill Bit, 1/4" - drill bit set (50% off) | BPA-free, lead-free, C++ #10'
    assert condense(text, 32) == "Drill Bit 1/4 set 50% off BPA free lead free C++ #10"
    assert condense("Canopy 10 x 10 ft", 32) == "Canopy 10 x 10 ft"


def test_a_brand_or_filler_word_stays_if_the_query_has_it():
    product = Product("1", "Acme vitamin A in the jar", "ACME")
    assert condense(product.title, 32, needless_words(product, {"jar"})) == "vitamin jar"
    assert condense(product.title, 32, needless_words(product, {"acme", "a"})) == "Acme vitamin A jar"
