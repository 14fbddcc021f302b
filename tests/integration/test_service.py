import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cohere
import httpx
import pytest

from esstack.ranking.cross_encoder import CrossEncoderReranker
from tests.support.catalogues import ids, load
from tests.support.proxy import DropConnection
from tests.support.service import every_page, found, search, serving

KEY = "a-key-of-sixteen-characters"


@pytest.fixture(scope="module")
def client(stack_with, demo, tmp_path_factory):
    with serving(stack_with(deadline_ms=60_000), demo, tmp_path_factory.mktemp("served")) as client:
        yield client


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_service_search_and_evaluate_agree(client, cli, stack, demo):
    results = stack.evaluate(index=demo)
    for query in results.judgments.queries:
        assert found(search(client, query.text, top=30)) == list(results.stages[-1].run[query.id][:30])
    served = search(client, "sofa", stage="hybrid", filter="price<500", explain=True)
    printed = cli.json(
        "search", "sofa", "--index", demo, "--stage", "hybrid", "--filter", "price<500", "--top", "3"
    )
    assert [hit | {"variant": None} for hit in printed["hits"]] == served["hits"][:3]
    assert [step["stage"] for step in served["explanation"]] == ["bm25", "dense", "hybrid"]


def test_pages_facets_and_sorting_share_one_match_set(stack_with, demo, tmp_path):
    query = "steel"
    with serving(stack_with(depth=10), demo, tmp_path) as client:
        ranked, by_price = every_page(client, query), every_page(client, query, sort="-price")
        facets = search(client, query, facet=["category", "price"])["facets"]
    assert 10 < len(ranked) < 300
    assert {hit["id"] for hit in ranked} == {hit["id"] for hit in by_price}
    prices = [hit["fields"]["price"] for hit in by_price]
    assert prices == sorted(prices, reverse=True)
    assert facets["price"].items() >= {"min": prices[-1], "max": prices[0], "count": len(prices)}.items()
    assert {row["value"]: row["count"] for row in facets["category"]} == Counter(
        h["fields"]["category"] for h in ranked
    )


@pytest.mark.parametrize("query", ["lamp", "steel", "something to drink from under $90"])
def test_a_filter_only_narrows_so_that_a_facet_leads_to_its_count(stack_with, demo, tmp_path, query):
    with serving(stack_with(depth=30, reranker="none"), demo, tmp_path) as client:
        whole = search(client, query, facet="category")
        for row in whole["facets"]["category"][:3]:
            assert len(every_page(client, query, filter=f"category={row['value']}")) == row["count"]
        assert (
            sum(search(client, query, filter=f)["total"] for f in ("price<40", "price>=40")) == whole["total"]
        )


@pytest.mark.parametrize("parameters", [{}, {"filter": "price<500"}, {"sort": "price"}])
def test_nonsense_finds_nothing(client, parameters):
    for nonsense in ("xqzvbn wkrtpl", "asdfghjkl", "zzzzqqq"):
        reply = search(client, nonsense, facet="brand", **parameters)
        assert (reply["total"], reply["hits"], reply["facets"]) == (0, [], {"brand": []})


def test_the_real_cohere_sdk_can_rerank(client):
    documents = ["A wool jumper", "Paris is the capital of France.", "Lyon is a city in France."]
    question = {"model": "any", "query": "capital of France", "top_n": 2}
    first = cohere.Client("unused", base_url=client.url).rerank(
        **question, documents=[{"text": d} for d in documents], return_documents=True
    )
    second = cohere.ClientV2("unused", base_url=client.url).rerank(**question, documents=documents)
    assert [r.index for r in first.results] == [r.index for r in second.results] == [1, 2]
    assert 1 > first.results[0].relevance_score > 0.9 > first.results[1].relevance_score > 0
    assert first.results[0].document.text == documents[1]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"headers": {"Host": "shop.example"}}, 403),
        ({"headers": {"Origin": "http://shop.example"}}, 403),
        ({"headers": {"Origin": "http://127.0.0.1:1"}}, 403),
        ({"params": {"q": "x" * 10_001}}, 422),
        ({"params": {"q": "mug", "offset": 9995}}, 422),
        ({"params": {"q": "mug", "filters": "price<5"}}, 422),
        ({"params": {"q": "mug", "filter": "cost<5"}}, 400),
        ({"params": {"q": "mug", "sort": "title"}}, 400),
        ({"params": {"q": "mug", "facet_size": 501}}, 422),
        ({"content": b"x" * 5_000_001}, 413),
    ],
)
def test_refusals(client, options, status):
    reply = client.request("GET", "/search", **{"params": {"q": "mug"}} | options)
    assert (reply.status_code, list(reply.json())) == (status, ["message"])


def test_off_loopback_it_needs_a_key(cli, stack_with, demo, tmp_path):
    assert "ESSTACK_SERVE_KEY" in cli("serve", "--index", demo, "--host", "0.0.0.0", status=2).stderr
    with serving(stack_with(serve_key=KEY), demo, tmp_path, local=False) as client:
        keys = [
            {},
            {"Authorization": "Bearer wrong"},
            {"Authorization": f"Bearer {KEY}", "Host": "shop.example"},
        ]
        assert [client.get("/search?q=mug", headers=headers).status_code for headers in keys] == [
            401,
            401,
            200,
        ]
        assert [client.get(path).status_code for path in ("/healthz", "/metrics")] == [200, 401]


@pytest.mark.parametrize("reason", ["failed", "out of time"])
def test_a_reranker_that_fails_leaves_the_previous_order(
    stack, stack_with, demo, tmp_path, monkeypatch, reason
):
    rescored, released = ids(stack.search("sofa", index=demo, stage="rescore")), threading.Event()
    with serving(stack_with(deadline_ms=1500), demo, tmp_path) as client:
        monkeypatch.setattr(
            CrossEncoderReranker, "logits", lambda *_: 1 / 0 if reason == "failed" else released.wait(30)
        )
        reply = search(client, "sofa")
        released.set()
        assert (found(reply), reply["fallbacks"]) == (rescored, {"cross_encoder": reason})
        assert 'esstack_stage_fallbacks_total{stage="cross_encoder"} 1.0' in client.get("/metrics").text


def test_overload_is_refused_while_the_admitted_requests_wait(stack_with, demo, tmp_path, monkeypatch):
    real, entered, released = CrossEncoderReranker.logits, threading.Semaphore(0), threading.Event()
    with (
        serving(stack_with(max_requests=2, deadline_ms=60_000), demo, tmp_path) as client,
        ThreadPoolExecutor(2) as pool,
    ):
        monkeypatch.setattr(
            CrossEncoderReranker, "logits", lambda *a: (entered.release(), released.wait(30), real(*a))[-1]
        )
        admitted = [pool.submit(search, client, "sofa") for _ in range(2)]
        assert entered.acquire(timeout=30) and entered.acquire(timeout=30)
        refused = client.get("/search?q=sofa")
        assert (refused.status_code, refused.headers["retry-after"], client.get("/healthz").status_code) == (
            503,
            "1",
            200,
        )
        released.set()
        assert [work.result()["fallbacks"] for work in admitted] == [{}, {}]


def test_it_follows_alias_swaps_without_a_failed_request(stack, name, tmp_path):
    load(stack, name, {"v0": "Red mug"})
    with serving(stack, name, tmp_path) as client, ThreadPoolExecutor(1) as pool:
        ingests = pool.submit(lambda: [load(stack, name, {f"v{n}": "Red mug"}) for n in (1, 2, 3)])
        eventually(lambda: found(search(client, "mug")) == ["v3"])
        ingests.result()


def test_it_recovers_when_elasticsearch_comes_back(proxied, proxy, demo, tmp_path):
    def down(request, forward):
        raise DropConnection

    with serving(proxied, demo, tmp_path) as client:
        proxy.intercept = down
        assert "127.0.0.1" not in search(client, "mug", status=503)["message"]
        eventually(lambda: client.get("/healthz").status_code == 503)
        proxy.intercept = None
        assert search(client, "sofa")["total"]
        eventually(lambda: client.get("/healthz").status_code == 200)


def test_sigterm_lets_a_request_finish(proxy, cluster_environment, demo, tmp_path):
    process = subprocess.Popen(
        [sys.executable, "-m", "esstack", "serve", "--index", demo, "--port", "0"],
        env=os.environ | cluster_environment | {"ESSTACK_URL": proxy.url},
        stderr=subprocess.PIPE,
        text=True,
        cwd=tmp_path,
    )
    try:
        url = next(match[1] for line in process.stderr if (match := re.search(r"Serving .* at (\S+)", line)))

        def stop_it(request, forward):
            if request.path.endswith("_msearch"):
                proxy.intercept = None
                process.send_signal(signal.SIGTERM)
                time.sleep(0.3)
            return forward(request)

        proxy.intercept = stop_it
        assert httpx.get(f"{url}/search?q=sofa", timeout=30).json()["hits"]
        assert (process.wait(30), process.stderr.read()) == (0, "")
    finally:
        process.kill()


def test_requests_generated_from_the_openapi_spec_cause_no_server_error(stack_with, demo, tmp_path):
    with serving(
        stack_with(click_log=tmp_path / "clicks.jsonl", deadline_ms=60_000), demo, tmp_path
    ) as client:
        options = (
            "--checks",
            "not_a_server_error",
            "--max-examples",
            "25",
            "--seed",
            "1",
            "--generation-database",
            "none",
        )
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as run; run()", "run"]
        result = subprocess.run(
            [*command, f"{client.url}/openapi.json", *options], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout[-3000:]
        assert 'path="/v1/rerank",status="200"' in client.get("/metrics").text


def test_a_collapsed_search_can_be_interleaved_with_products_that_only_the_rival_found(
    stack_with, demo, tmp_path
):
    shop = stack_with(collapse="brand", depth=30, click_log=tmp_path / "clicks.jsonl")
    (tmp_path / "rival.toml").write_text('reranker = "none"\ndepth = 200\ndense_weight = 1\n')
    with serving(shop, demo, tmp_path, interleave=tmp_path / "rival.toml") as client:
        hits = search(client, "steel water bottle", top=100)["hits"]
    assert any(list(hit["stages"]) == ["interleaved"] for hit in hits)
