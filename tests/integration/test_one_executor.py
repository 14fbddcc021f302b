"""Whatever a command measures, it is the order that `evaluate` gives and the service shows."""

import json
from collections import Counter
from dataclasses import replace

import pytest

import esstack
from esstack import Ranking, Request, Rewrite, Step
from esstack.core.errors import UsageError
from esstack.evaluation.eval_set import EvalSet, Protocol
from esstack.evaluation.evaluate import evaluate
from esstack.ranking.stage_cache import StageCache
from esstack.ranking.storefront.page import PageRequest
from esstack.training.tuning.coordinate_ascent import Trials

QUERIES = 12


class Reversed:
    """As version 0.2.0 documented a stage: with no base class."""

    name, depth = "reversed", 10

    def __init__(self):
        self.seen = Counter()

    def rerank(self, requests, rankings):
        self.seen.update(request.text for request in requests)
        return [r.with_head(Step(self.name, tuple(p.id for p in r.head(self.depth))[::-1])) for r in rankings]


@pytest.fixture(scope="module")
def judged(stack, demo):
    return stack.judgments(demo, sample=QUERIES)


@pytest.fixture
def shop_settings(stack, demo, judged, tmp_path):
    first, second = (stack.search(query.text, index=demo)[0].id for query in judged.queries[:2])
    words = [query.text.split()[-1] for query in judged.queries]
    (tmp_path / "synonyms.txt").write_text("".join(f"{word}, lamp\n" for word in words[:6]))
    query = {"multi_match": {"query": "{{query}}", "fields": ["title^2", "description"]}}
    (tmp_path / "query.json").write_text(json.dumps({"query": query}))
    return {
        "rules": {"rules": [{"action": "block", "ids": [first]}, {"action": "pin", "ids": [second]}]},
        "collapse": {"collapse": "brand"},
        "synonyms": {"synonyms": tmp_path / "synonyms.txt"},
        "template": {"template": tmp_path / "query.json", "synonyms": tmp_path / "synonyms.txt"},
        "own stage": {"stages": [Reversed()]},
    }


@pytest.mark.parametrize("case", ["rules", "collapse", "synonyms", "template", "own stage"])
def test_tune_and_sweep_give_the_order_of_evaluate(stack, stack_with, demo, judged, shop_settings, case):
    shop = stack_with(**shop_settings[case])
    builder = shop.builder(demo)
    trials = Trials(builder, EvalSet(builder.index, judged, Protocol()), lambda count: None)
    # In turn, so that each trial meets what the earlier ones left in the cache.
    for changes in (
        {},
        {"blend": 0.85, "rerank_depth": 10},
        {"fusion": "linear", "field_weights": {"title": 1}},
    ):
        last = shop.changed(**changes).evaluate(index=demo, judgments=judged).stages[-1]
        assert trials.run(changes) == last.run
    present = shop.evaluate(index=demo, judgments=judged).stages[-1]
    assert present.run != stack.evaluate(index=demo, judgments=judged).stages[-1].run
    swept = shop.sweep_depth(index=demo, judgments=judged, depths=[30], tokens=[28])
    assert swept.rows[-1]["ndcg@10"] == pytest.approx(present.metrics["ndcg@10"])


def test_an_own_stage_is_tuned_trained_and_served(stack_with, demo, judged, tmp_path):
    shop = stack_with(stages=[Reversed()], reranker="none")
    score = shop.evaluate(index=demo, judgments=judged)["reversed"].metrics["ndcg@10"]
    tuned = shop.tune(index=demo, judgments=judged)
    assert tuned.result.a == pytest.approx(score)
    assert tuned.to_df()[["a", "verdict"]].values.tolist() == [[tuned.result.a, tuned.result.verdict]]
    trained = shop.train("ltr", index=demo, judgments=judged, out=tmp_path, folds=2)
    assert trained.result.a == pytest.approx(score)
    assert trained.to_df().set_index("tested_on")["b"].to_dict() == {"judgments": trained.result.b}
    service = shop.service(index=demo)
    try:
        page = service.search(Request("water bottle"), PageRequest(0, 10))
    finally:
        service.close()
    assert [hit.stages["match"].rank for hit in page.hits] == list(range(10, 0, -1))


def test_a_stage_named_in_the_settings_is_not_imported_for_a_results_file(cli, demo, tmp_path):
    named = f"stages={__name__}:Reversed"
    results = cli.json("evaluate", "--index", demo, "--sample", 3, "--out", tmp_path / "a", "--set", named)
    assert results["stages"][-1]["name"] == "reversed"
    rerun = "evaluate", "--rerun", tmp_path / "a", "--out", tmp_path / "b"
    assert named in cli(*rerun, status=2).stderr
    assert cli.json(*rerun, "--set", named)["stages"][-1]["metrics"] == results["stages"][-1]["metrics"]
    assert (
        "module:Class" in cli("search", "mug", "--index", demo, "--set", "stages=nowhere:X", status=2).stderr
    )


def test_the_python_of_the_released_docs_still_runs(stack, demo, judged):
    pipeline = stack.pipeline(demo)
    pipeline = replace(pipeline, rerankers=[*pipeline.rerankers, Reversed()])
    results = evaluate(pipeline, judged)
    assert results["reversed"].metrics["ndcg@10"] < results["cross_encoder"].metrics["ndcg@10"]


def test_own_rewriters_and_retrievers_take_their_place(stack, demo):
    class Shouting(esstack.Rewriter):
        name = "shouting"

        def rewrite(self, requests):
            return [r.rewritten(Rewrite(self.name, "Louder."), text=r.text.upper()) for r in requests]

    found = [hit.id for hit in stack.search("lamp", index=demo, top=3)]

    class Fixed:
        name = "fixed"

        def retrieve(self, requests):
            return [Ranking((Step.in_order(self.name, found),)) for _ in requests]

    hits = stack.pipeline(demo).with_stage(Shouting()).with_stage(Fixed()).search("mug")
    assert (hits.ranking.request.text, hits.ranking.notes) == ("MUG", {"shouting": "Louder."})
    narrowed = stack.changed(stages=[Fixed()]).search("mug", index=demo, filters=f"id!={found[0]}")
    assert {hit.id for hit in narrowed} == set(found[1:])
    assert {hit.id for hit in hits} == set(found) and list(hits[0].stages) == [
        "fixed",
        "match",
        "rescore",
        "cross_encoder",
    ]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda ranking: ranking, "with a step of that name"),
        (lambda ranking: list(ranking.ids), "must give a Ranking"),
        (lambda ranking: ranking.with_head(Step("faulty", ranking.ids[:1] * 2)), "only once"),
        (lambda ranking: ranking.with_head(Step("faulty", (7,))), "as text"),
        (lambda ranking: ranking.with_head(Step.by_score("faulty", {"P001": float("nan")})), "not a number"),
    ],
)
def test_a_stage_that_breaks_its_contract_is_named(stack, demo, answer, cause):
    class Faulty(esstack.Reranker):
        name = "faulty"

        def rerank(self, requests, rankings):
            return list(map(answer, rankings))

    with pytest.raises(UsageError, match=f"'faulty'.*{cause}"):
        stack.changed(stages=Faulty).search("mug", index=demo)


def test_a_change_that_would_do_nothing_is_refused(stack, demo):
    pipeline = stack.pipeline(demo)
    with pytest.raises(UsageError, match="Two stages are named"):
        pipeline.with_stage(Reversed).with_stage(Reversed())
    with pytest.raises(UsageError, match="int is no stage"):
        pipeline.with_stage(3)
    for name in ("dense", "speling"):
        with pytest.raises(UsageError, match=r"Cannot leave out.*spelling"):
            pipeline.without(name)


def test_a_cache_spares_the_server_and_every_shared_stage(proxied, proxy, demo):
    mine, cache, requests = Reversed(), StageCache(), [Request("mug"), Request("lamp under $50")]
    first, second = (replace(proxied.pipeline(demo, blend=blend), cache=cache) for blend in (0.5, 0.7))
    first.with_stage(mine).run(requests)
    sent = proxied.client.requests_sent
    first.with_stage(mine).run(requests)
    cached = second.run(requests)
    assert proxied.client.requests_sent == sent and set(mine.seen.values()) == {1}
    assert [r.ids for r in cached] == [r.ids for r in replace(second, cache=None).run(requests)]


def test_the_cross_encoder_is_credited_only_with_its_model(stack, demo, judged):
    results = stack.changed(blend=0).evaluate(index=demo, judgments=judged)
    assert results["hybrid"].run != results["rescore"].run == results["cross_encoder"].run
