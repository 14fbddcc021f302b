"""`train clicks` and `clicks` on the sample, with simulated clicks."""

import random

import pytest

from tests.support import shoppers
from tests.support.catalogues import ids
from tests.support.service import found, search, serving

QUICK = ("--reranker", "none", "--understand", "none")


@pytest.fixture(scope="module")
def plain(stack_with):
    return stack_with(reranker="none", understand=[])


@pytest.fixture(scope="module")
def shop(plain, demo):
    """The pages of 20 of the 30 judged queries, and shoppers whose liking no text explains."""
    draw = random.Random(0)
    pages = {
        query.text: ids(plain.search(query.text, index=demo)) for query in plain.judgments(demo).queries[:20]
    }
    return pages, {text: {id: draw.random() for id in page} for text, page in pages.items()}


def write_log(folder, shop, count, **options):
    pages, gains = shop
    return shoppers.write_table(folder / "log.csv", shoppers.searches([pages], gains, count, 0, **options))


def test_without_judgments_the_log_switches_a_model_on(cli, demo, shop, tmp_path, stack_with):
    pages, gains = shop
    # These judge a query of the log, and so cannot test.
    labels = shoppers.write_rows(tmp_path / "labels.csv", "query id grade", [["sofa", "P004", 1]])
    log, out = write_log(tmp_path, shop, 3000, swap_rate=0.5), tmp_path / "out"
    card = cli.json("train", "clicks", log, "--index", demo, "--out", out, "--judgments", labels, *QUICK)
    assert (card["verdict"], card["adopted"], card["tested_queries"]) == ("better", True, 0)
    assert "last fifth" in (out / "card.md").read_text()
    trained = stack_with(config=out / "esstack.toml")
    firsts = {text: trained.search(text, index=demo)[0].id for text in pages}
    assert sum(gains[text].get(id, 0) - gains[text][pages[text][0]] for text, id in firsts.items()) > 2


def test_judged_queries_of_the_log_are_flagged_and_do_not_test(plain, demo, shop, tmp_path, stack_with):
    log = write_log(tmp_path, shop, 600)
    trained = plain.train(
        "clicks", index=demo, out=tmp_path / "out", log=log, correction="ipw", assume_bias=1
    )
    assert trained.tested_queries == 10
    assert not {f"q{number:02}" for number in range(1, 21)} & set(trained.result.by_query)
    results = stack_with(reranker="none", understand=[], ltr=trained.model).evaluate(index=demo)
    assert results.protocol["trained_queries"] == 20


def test_a_log_that_hides_the_bias_or_is_of_other_products_is_refused(cli, demo, shop, tmp_path):
    refusal = cli(
        "train", "clicks", write_log(tmp_path, shop, 200), "--index", demo, "--out", tmp_path, status=1
    )
    assert "cannot reveal the position bias" in refusal.output
    other = shoppers.write_rows(tmp_path / "other.csv", "query id rank clicks", [["sofa", "x", 1, 1]])
    assert "are not in 'demo'" in cli("clicks", other, "--index", demo, status=1).output


def test_the_services_own_log_becomes_judgments(cli, stack_with, demo, tmp_path):
    log = tmp_path / "clicks.jsonl"
    with serving(stack_with(click_log=log, reranker="none", understand=[]), demo, tmp_path) as client:
        for _ in range(12):
            reply = search(client, "sofa", filter="price>1")
            about = {"object": {"object_id": found(reply)[1]}, "position": {"ordinal": 2}}
            event = {"action_name": "click", "query_id": reply["query_id"], "event_attributes": about}
            assert client.post("/events", json=event).status_code == 204
    review = cli.json("clicks", log, "--index", demo, "--out", tmp_path, "--assume-bias", 1, *QUICK)
    value = review["value"]
    assert (review["labels"], value["coverage"], value["logged"], value["ips"]) == pytest.approx((2, 1, 1, 1))
    arguments = "--index", demo, "--out", tmp_path / "results", "--judgments", review["judgments"]
    results = cli.json("evaluate", *arguments, *QUICK)
    assert results["protocol"]["model_labels"] == {"debiased clicks": 2}
    assert results["stages"][-1]["metrics"]["mrr"] == 0.5
