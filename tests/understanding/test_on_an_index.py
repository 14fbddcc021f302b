import json
from dataclasses import replace

import pytest

from esstack import Request
from esstack.core import Rewrite
from esstack.core.annotations import Expansion, Subquery

PRODUCTS = [
    ("H1", "Sonora WH-1000XM4 wireless headphones", "Sonora", "SN-77-B", 299),
    ("H2", "Sonora WH-1000XM5 wireless headphones", "Sonora", "SN-78-B", 399),
    ("H3", "Hard case for WH1000XM4", "Keepit", "KP-1", 19),
    ("C1", "Office chair with wheels", "Brimnez", "00123456", 120),
    ("C2", "Leather office chair", "Keepit", "KP-2", 620),
    ("C3", "Brimnez style desk chair cushion", "Keepit", "KP-3", 20),
    ("S1", "Three seat sofa", "Brimnez", "BR-9", 450),
    ("B1", "Steel water bottle", "Keepit", "KP-4", 15),
    ("W1", "Weeks planner and play mat", "Keepit", "KP-5", 9),
]


@pytest.fixture(scope="module")
def shop(stack, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.jsonl"
    rows = (dict(zip(("id", "title", "brand", "sku", "price"), row, strict=True)) for row in PRODUCTS)
    path.write_text("\n".join(map(json.dumps, rows)))
    yield stack.ingest(path, index="understood").index
    stack.drop(index="understood")


@pytest.mark.parametrize(
    ("typed", "searched"),
    [
        ("wireles headphnoes", "wireless headphones"),
        ("Leather offcie chair", "Leather office chair"),
        ("waterbottle", "water bottle"),
        ("brimnes sofa", "brimnez sofa"),
        ("office choir", "office chair"),
        ("choir robes", "choir robes"),
        ("brimnez", "brimnez"),
        ("office chairs", "office chairs"),
        ("leeks", "leeks"),
        ("olay", "olay"),
        ("WH-1000XM3 HEADPHNOES x", "WH-1000XM3 HEADPHNOES x"),
    ],
)
def test_spelling(stack, shop, typed, searched):
    ranking = stack.search(typed, index=shop, stage="bm25").ranking
    assert ranking.request.text == searched
    assert ("spelling" in ranking.notes) == (typed != searched)


def test_the_user_is_told_and_can_refuse(cli, shop):
    result = cli("search", "offcie chair under $500", "--index", shop, "--json")
    reply = json.loads(result.stdout)
    assert "Corrected 'offcie' to 'office'." in result.stderr
    assert reply["query"] == "office chair" and reply["rewrites"]["constraints"] == "Filtered by price<500."
    assert reply["hits"][0]["id"] == "C1" and "C2" not in [hit["id"] for hit in reply["hits"]]
    for refusal in (["--verbatim"], ["--understand", "none"]):
        assert cli.json("search", "offcie chair under $500", "--index", shop, *refusal)["rewrites"] == {}


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("sn-78-b", "H2"),
        ("00123456", "C1"),
        ("sku SN-77-B", "H1"),
        ("BR 9", "S1"),
        ("wh-1000xm4 headphones", "H1"),
        ("case wh-1000xm4", "H3"),
    ],
)
@pytest.mark.parametrize("stage", ["hybrid", None])
def test_an_exact_code_comes_first(stack, shop, query, first, stage):
    hits = stack.search(query, index=shop, stage=stage)
    assert hits[0].id == first and "codes" in hits.ranking.notes


@pytest.mark.parametrize("query", ["cushion for SN-77-B", "чехол SN-77-B", "headphones not SN-77-B"])
def test_a_code_that_is_only_mentioned_is_not_put_first(stack, shop, query):
    assert "codes" not in stack.search(query, index=shop).ranking.notes


def test_a_query_that_is_only_a_filter_matches_all_that_pass_it(stack, shop):
    assert {hit.id for hit in stack.search("under $20", index=shop, stage="bm25")} == {"H3", "B1", "W1"}


def test_a_code_gets_past_neither_a_filter_nor_a_block(stack, stack_with, shop):
    assert "H2" not in [hit.id for hit in stack.search("SN-78-B", index=shop, filters=["price<300"])]
    blocking = stack_with(rules=[{"action": "block", "ids": ["H2"]}])
    assert "H2" not in [hit.id for hit in blocking.search("SN-78-B", index=shop)]


def test_a_rule_holds_for_the_typed_and_for_the_corrected_query(stack_with, shop):
    for query in ("offcie chair", "office chair"):
        pinning = stack_with(rules=[{"action": "pin", "query": query, "ids": ["B1"]}])
        assert pinning.search("offcie chair", index=shop)[0].id == "B1"


def test_synonyms_reach_every_stage_and_are_not_corrected(stack_with, shop, tmp_path):
    (tmp_path / "synonyms.txt").write_text("zofa, sofa\n")
    hits = stack_with(synonyms=tmp_path / "synonyms.txt").search("zofa", index=shop)
    assert list(hits.ranking.notes) == ["synonyms"]
    assert hits[0].id == "S1" and {place.rank for place in hits[0].stages.values()} == {1}


def test_a_named_brand_is_preferred(stack_with, shop):
    plain, named = (stack_with(understand=u).search("brimnez chairs", index=shop) for u in ("none", "names"))
    assert named.ranking.notes == {"names": "Preferred the brand Brimnez."}
    before, after = (hits.ranking.steps[-1].scores for hits in (plain, named))
    assert after["C1"] > before["C1"] and after["C3"] == before["C3"]


@pytest.mark.parametrize("annotation", [Subquery("water bottle"), Expansion("steel water bottle")])
def test_subqueries_and_expansions_are_retrieved_alike_alone_and_fused(stack, shop, annotation):
    class Adding:
        def rewrite(self, requests):
            return [
                r.rewritten(Rewrite("adding", "Added."), annotation) if r.text == "sofa" else r
                for r in requests
            ]

    pipeline = replace(stack.pipeline(shop), rewriters=[Adding()])
    requests = [Request("sofa"), Request("headphones")]
    fused, alone = pipeline.run(requests, "hybrid"), pipeline.run(requests, "bm25")
    assert [set(ranking.ids) for ranking in alone] == [{"S1", "B1"}, {"H1", "H2"}]
    assert [ranking.step("bm25").ids for ranking in fused] == [ranking.ids for ranking in alone]


def test_evaluate_measures_each_rewriter_and_leaves_the_baseline_alone(stack_with, shop, tmp_path):
    (tmp_path / "query.json").write_text('{"query": {"match": {"title": "{{query}}"}}}')
    (tmp_path / "labels.csv").write_text("query,id,grade\nSN-78-B,H2,1\nsoaf,S1,1\nchair,C1,1\n")
    stack = stack_with(baseline=tmp_path / "query.json")
    results = stack.evaluate(index=shop, judgments=tmp_path / "labels.csv", out=tmp_path / "out")
    rows = {row["name"]: row for row in results.summary()["rewriters"]}
    assert {name: (row["queries"], row["with"]) for name, row in rows.items()} == {
        "spelling": (1, 1.0),
        "codes": (1, 1.0),
    }
    assert rows["spelling"]["without"] < 1 and results["baseline"].empty_queries == 2
    assert "What each rewriter earns" in (tmp_path / "out" / "report.html").read_text()


def test_a_foreign_index_is_corrected_to_whole_words(stack, name):
    stack.client.index(index=name, id="1", document={"name": "Wireless headphones"}, refresh=True)
    try:
        assert stack.search("wireles headphnoes", index=name).ranking.request.text == "wireless headphones"
    finally:
        stack.client.indices.delete(index=name)
