import json

import pytest
from elasticsearch import Elasticsearch

from esstack.core import Product
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.score import score_run
from tests.support.catalogues import load
from tests.support.distributions import language_analyzers
from tests.support.native_fusion import native_fusion


@pytest.mark.parametrize("licensed", [True, False])
def test_the_exported_request_runs_without_esstack_and_scores_what_it_says(
    stack, proxied, proxy, cluster, demo, licensed
):
    proxy.intercept = native_fusion(licensed)
    judgments = stack.judgments(demo, sample=8)
    exported = proxied.export(index=demo, judgments=judgments)
    assert ("retriever" in exported.request) == licensed
    assert any("Left out" in note and "cross_encoder" in note for note in exported.notes)

    application, run = Elasticsearch(proxy.url, basic_auth=(cluster["username"], cluster["password"])), {}
    for query in judgments.queries:
        vector = stack.pipeline(demo).retrievers[1].query_vectors([query.text])[0].tolist()
        body = (
            json.dumps(exported.request)
            .replace('"{{query}}"', json.dumps(query.text))
            .replace('"{{query_vector}}"', json.dumps(vector))
        )
        run[query.id] = [
            hit["_id"]
            for hit in application.search(index=exported.index, body=json.loads(body))["hits"]["hits"]
        ]
    assert score_run(judgments, run, choose_gains(judgments)).metrics["ndcg@10"] == pytest.approx(
        exported.scores["request"]
    )


def test_with_a_query_it_is_ready_for_kibanas_console(cli, stack, demo):
    comments, _, request = cli("export", "--index", demo, "--query", 'steel "bottle"').stdout.partition(
        "GET demo/_search\n"
    )
    assert all(line.startswith("# ") for line in comments.splitlines())
    assert (
        "bottle"
        in stack.client.search(index=demo, body=json.loads(request))["hits"]["hits"][0]["_source"][
            "title"
        ].lower()
    )


def sent(stack, exported, text):
    vector = stack.builder(exported.index).dense().query_vectors([text])[0].tolist()
    body = json.dumps(exported.request).replace("{{query}}", text).replace('"{{query_vector}}"', str(vector))
    return stack.client.search(index=exported.index, body=json.loads(body))["hits"]["hits"]


@pytest.mark.parametrize("licensed", [True, False])
def test_the_exported_request_shows_no_hidden_product_and_no_internal_field(proxied, proxy, name, licensed):
    mugs = [Product(id, "Mug", locale="us", attributes={"hidden": id == "b"}) for id in "ab"]
    load(proxied, name, mugs, attributes={"hidden": "boolean"})
    proxy.intercept = native_fusion(licensed)
    (hit,) = sent(proxied, proxied.export(index=name), "Mug")
    assert (hit["_id"], set(hit["_source"])) == ("a", {"id", "locale", "hash", "title", "attributes"})


@pytest.mark.parametrize("analysis", ["auto", "server"])
def test_it_says_which_words_it_cannot_find(stack_with, proxy, name, analysis):
    proxy.intercept = language_analyzers
    shop = stack_with(url=proxy.url, analysis=analysis, dense_weight=0, field_weights={"material": 2})
    values = {"tags": "gift", "material": "fine china"}
    load(
        shop,
        name,
        [Product("a", "Mug", locale="us", attributes=values)],
        attributes=dict.fromkeys(values, "keyword"),
    )
    exported = shop.export(index=name)
    notes, complete = " ".join(exported.notes), analysis == "server"
    found = [sent(shop, exported, text)[0]["_score"] > 0 for text in ("MUG", "gift", "china")]
    assert found == [True, complete, complete]
    assert ["stemming" in notes, "the words of material, tags" in notes] == [not complete] * 2
