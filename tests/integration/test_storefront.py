"""Real shops' exports, searched as their shoppers would."""

import json
import re

import pytest

import esstack
from esstack.core.errors import UsageError
from tests.support.service import every_page, found, search, serving


def served(file):
    @pytest.fixture(scope="module")
    def client(stack_with, shared_data, tmp_path_factory):
        stack = stack_with(deadline_ms=60_000)
        index = stack.ingest(shared_data / "shops" / file, index=file.partition(".")[0]).index
        with serving(stack, index, tmp_path_factory.mktemp("shop")) as client:
            client.index = index
            yield client
        stack.drop(index)

    return client


phones, fashion, woo = served("bestbuy-phones.json"), served("shopify-fashion.csv"), served("woocommerce.csv")


def titles(reply):
    return [hit["title"] for hit in reply["hits"] if hit["match"]]


def share(pattern, texts):
    return sum(bool(re.search(pattern, text, re.IGNORECASE)) for text in texts) / len(texts)


@pytest.mark.parametrize(
    ("query", "fewest", "most", "category"),
    [("samsung phone", 60, 120, "Phones|Galaxy"), ("galaxy s7 case", 100, 200, "Cases|Armbands")],
)
def test_the_matches_are_what_was_asked_for(phones, query, fewest, most, category):
    matches = every_page(phones, query, top=100, sort="-price")
    assert fewest <= len(matches) <= most
    assert share("samsung|galaxy", [hit["title"] for hit in matches]) > 0.95
    assert share(rf"({category})[^|]*$", [hit["fields"]["category"] for hit in matches]) > 0.9


def test_the_dearest_cases_are_no_phones(phones):
    assert share(r"\dGB", titles(search(phones, "galaxy s7 case", sort="-price"))) == 0


@pytest.mark.parametrize(
    ("query", "pattern"),
    [
        ("char", "charger"),
        ("ipho", "iphone"),
        ("sams", "samsung"),
        ("otter box", "otterbox"),
        ("usbc cable", "type.c|usb.c"),
        ("6ft lightning cable", "6' "),
        ("10000mah battery", "10,?000 ?mAh"),
        ("iphone 6s 64gb", "6s.* 64GB"),
        ("iphone7", "iPhone.? 7"),
        ("iphone x", "iPhone"),
        ("case galaxy s7", "(case|cover|shell).* S7"),
    ],
)
def test_the_first_five(phones, query, pattern):
    assert share(pattern, titles(search(phones, query, top=5))) == 1


def test_what_the_shop_does_not_sell_has_no_match(phones, fashion):
    for client, query in ((phones, "washing machine"), (phones, "nike shoes"), (fashion, "gift card")):
        reply = search(client, query, facet="brand")
        assert (reply["total"], titles(reply), reply["facets"]) == (0, [], {"brand": []})


def test_a_word_that_no_product_has_is_dropped_and_named(phones):
    reply = search(phones, "flip phone for seniors")
    assert "'seniors'" in reply["relaxed"] and share("flip", titles(reply)[:3]) == 1
    assert search(phones, "flip phone")["relaxed"] is None


@pytest.mark.parametrize(
    ("query", "filtered"), [("tv under 55", False), ("monitor under 32", False), ("charger under 35", True)]
)
def test_a_bare_number_filters_only_as_a_plausible_price(phones, query, filtered):
    assert ("constraints" in search(phones, query)["rewrites"]) == filtered


@pytest.mark.parametrize("reranker", [None, "none"])
def test_a_negated_brand_is_excluded(stack_with, phones, reranker):
    hits = stack_with(reranker=reranker).search("case not otterbox", index=phones.index, facets=["brand"])
    assert len(hits) == 10 and all(hit.match for hit in hits)
    assert "otterbox" not in json.dumps([hits.facets, [hit.product.brand for hit in hits]]).lower()


def test_a_category_page_needs_no_query(cli, phones):
    page = search(phones, "", filter="brand=Apple", facet="brand")
    assert {hit["fields"]["brand"] for hit in page["hits"]} == {"Apple"}
    assert len(every_page(phones, "", top=100, filter="brand=Apple")) == page["total"] > 100
    printed = cli.json("search", "--index", phones.index, "--filter", "brand=Apple", "--facet", "brand")
    assert (found(printed), printed["facets"]) == (found(page), page["facets"])
    assert "empty" in cli("search", "--index", phones.index, status=2).stderr


def test_a_facet_is_multi_select_and_has_one_value_for_all_spellings(phones):
    reply = search(phones, "iphone case", facet="brand", filter="brand=Otterbox")
    rows = {row["value"]: row for row in reply["facets"]["brand"]}
    assert rows["OtterBox"] == {"value": "OtterBox", "count": reply["total"], "selected": True}
    assert "Otterbox" not in rows and len(rows) == 20
    assert rows["Speck"]["count"] == search(phones, "iphone case", filter="brand=Speck")["total"]


def test_filters_hold_on_one_variant(fashion):
    def dress(size):
        reply = search(fashion, "patchwork dress", filter=[f"size={size}", "stock>0"])
        return [hit for hit in reply["hits"] if hit["title"] == "Patchwork Dress"]

    assert dress("Small") == []
    (hit,) = dress("Large")
    assert hit["variant"].keys() == {"sku", "size", "color", "price", "stock"}
    assert hit["variant"]["size"] == "Large" and hit["fields"]["stock"] > 0


def test_options_are_searched_and_counted(fashion):
    reply = search(fashion, "navy", facet="color")
    in_navy = search(fashion, "", filter="color=Navy")["total"]
    assert reply["facets"]["color"][0] == {"value": "Navy", "count": in_navy}
    assert reply["total"] >= 80 and all("Navy" in hit["variant"]["color"] for hit in reply["hits"])


def test_a_color_or_material_that_the_query_names_is_not_optional(stack, fashion):
    def share_with(value, query):
        products = [hit.product for hit in stack.search(query, index=fashion.index, sort="price", top=100)]
        return share(value, [f"{p.title} {p.color} {p.attributes['tags']}" for p in products])

    assert share_with("red", "red dress") == share_with("leather", "leather jacket") == 1
    assert share_with("leather", "boots no leather") == 0


def test_a_size_in_the_query_names_the_variant(fashion):
    assert share("^X.?L", [hit["variant"]["size"] for hit in search(fashion, "xl shirt", top=3)["hits"]]) == 1


def test_any_text_column_can_be_weighted_and_still_filtered(stack_with, fashion):
    def scores(**settings):
        hits = stack_with(**settings).search("wool", index=fashion.index, stage="bm25", filters="tags=wool")
        return [hit.stages["bm25"].score for hit in hits]

    assert min(scores(field_weights={"tags": 2})) > min(scores())


def test_woocommerce_hides_folds_and_knows_sale_prices(woo):
    assert titles(search(woo, "hoodie")) == ["Hoodie", "Hoodie with Pocket and Logo"]
    assert "Beanie" in titles(search(woo, "beanie under $19"))


def test_a_price_in_the_query_is_the_same_as_a_filter(stack, name, tmp_path):
    rows = [{"id": f"m{n}", "title": f"Stoneware mug no. {n}", "price": 29 + n} for n in range(121)]
    rows += [{"id": "k", "title": "Steel kettle", "price": 9}, {"id": "t", "title": "Tea towel", "price": 5}]
    stack.ingest(rows, index=name)
    with serving(stack, name, tmp_path) as client:
        typed, filtered = search(client, "mug under $30"), search(client, "mug", filter="price<30")
    assert (found(typed), typed["total"]) == (found(filtered), filtered["total"]) == (["m0"], 1)


def test_odd_words_neither_fail_nor_match_everything(stack, stack_with, demo, tmp_path):
    assert stack.search("İnce kılıf İphone", index=demo).total == 0
    (tmp_path / "synonyms.txt").write_text("vitamin, a\n")
    assert stack_with(synonyms=tmp_path / "synonyms.txt").search("vitamin", index=demo).total < 10


def test_a_page_is_refused_past_its_limits(stack, demo):
    for options in ({"offset": 9995}, {"facets": ["brand"], "facet_size": 0}, {"top": 0}):
        with pytest.raises(UsageError):
            stack.search("mug", index=demo, **options)
    with pytest.raises(UsageError, match="batch"):
        stack.search(["mug"], index=demo, sort="price")


def test_evaluate_measures_the_served_matches_and_compare_guards_them(cli, stack, stack_with, demo, tmp_path):
    results = stack.evaluate(index=demo, out=tmp_path / "a")
    query = results.judgments.queries[0]
    matches = {hit.id for hit in stack.search(query.text, index=demo, sort="price", top=100)}
    exact = {id for id, grade in query.grades.items() if grade == 3}
    assert results.matches[query.id] == {
        "precision": sum(query.grades.get(id, 0) >= 2 for id in matches) / len(matches),
        "recall": len(exact & matches) / len(exact),
        "zero_result_rate": 0,
    }
    assert "zero-result rate" in repr(results)
    loose = stack_with(match=False).evaluate(index=demo, out=tmp_path / "b")
    assert esstack.compare(results, loose).regressed and not esstack.compare(results, results).regressed
    gate = cli("compare", tmp_path / "a", tmp_path / "b", "--fail-on-regression", status=1)
    assert "match precision falls" in gate.stdout
