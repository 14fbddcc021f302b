"""What `evaluate` says holds, also of broken baselines and of queries that nothing could answer."""

import json
import re

import pytest

from esstack import EsstackError
from tests.support.proxy import Response


@pytest.fixture(scope="module")
def quick(stack_with):
    return stack_with(reranker="none")


def with_baseline(stack_with, folder, query):
    (folder / "baseline.json").write_text(json.dumps({"query": query}))
    return stack_with(reranker="none", baseline=folder / "baseline.json")


def test_a_baseline_on_a_field_that_the_index_lacks_is_refused(stack_with, demo, tmp_path):
    with pytest.raises(EsstackError, match=r"searches 'nosuch', which 'demo' does not have"):
        with_baseline(stack_with, tmp_path, {"match": {"nosuch": "{{query}}"}}).evaluate(index=demo)


def test_a_baseline_that_finds_nothing_gets_no_verdict(stack_with, demo, tmp_path):
    broken = {"bool": {"must": {"match": {"title": "{{query}}"}}, "filter": {"term": {"status": "live"}}}}
    results = with_baseline(stack_with, tmp_path, broken).evaluate(index=demo, out=tmp_path / "out")
    assert results.stages[-1].against["baseline"].verdict == "undecided"
    for text in (str(results), (tmp_path / "out" / "report.html").read_text()):
        assert "No verdict: your present query finds nothing for 100% of the queries" in text


def test_what_no_ranking_could_find_is_no_loss(quick, demo, tmp_path):
    best = quick.search("sofa", index=demo)[0]
    cheaper = f"price<{best.product.attributes['price']}"
    rows = [
        f"found,sofa,{best.id},3,",
        "nothing,sofa,P001,0,",
        f"filtered,sofa,{best.id},3,{cheaper}",
        "gone,sofa,x,3,",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["query_id,query,id,grade,filters", *rows, ""]))
    summary = quick.evaluate(index=demo, judgments=tmp_path / "labels.csv").summary()
    assert summary["diagnosis"]["losses"] == {"missing": 0, "too_deep": 0, "misordered": 0}
    assert summary["diagnosis"]["unattainable"] == {"share": 0.75, "queries": ["nothing", "filtered", "gone"]}
    assert not any("never retrieved" in advice for advice in summary["advice"])


def test_such_queries_are_not_among_the_worst(quick, demo, tmp_path):
    second = quick.search("sofa", index=demo)[1].id
    (tmp_path / "labels.csv").write_text(f"query,id,grade\nunanswerable,P001,0\nsofa,{second},3\n")
    quick.evaluate(index=demo, judgments=tmp_path / "labels.csv", out=tmp_path / "out")
    report = (tmp_path / "out" / "report.html").read_text()
    assert re.findall(r'"text": "(\w+)"', report) == ["sofa", "unanswerable"]


def test_there_is_one_figure_for_unjudged_hits(quick, demo, tmp_path):
    rows = "".join(f"sofa,{hit.id},{n % 2}\n" for n, hit in enumerate(quick.search("sofa", index=demo)[:6]))
    (tmp_path / "labels.csv").write_text(f"query,id,grade\n{rows}qzxqzxv,P001,1\n")
    summary = quick.evaluate(index=demo, judgments=tmp_path / "labels.csv").summary()
    assert summary["stages"][-1]["labels_top10"]["Unjudged"] == 0.4
    assert any(advice.startswith("40% of the final top 10 is unjudged") for advice in summary["advice"])


@pytest.mark.parametrize(("served", "warmed"), [(1900, True), (1_000_000, False)])
def test_a_server_that_has_just_started_is_warmed_before_it_is_timed(stack_with, proxy, demo, served, warmed):
    stats = Response(200, {"nodes": {"n": {"indices": {"search": {"query_total": served}}}}})
    proxy.intercept = lambda request, forward: stats if "/stats" in request.path else forward(request)
    stack_with(url=proxy.url, reranker="none").evaluate(index=demo, sample=2)
    assert (sum(request.path.endswith("_msearch") for request in proxy.requests) > 50) == warmed


def test_a_rule_that_matches_no_product_is_pointed_out(stack_with, demo, caplog):
    rules = [{"action": "block", "where": ["stock<1"]}, {"action": "block", "where": ["brand=Nosuch"]}]
    stack_with(reranker="none", rules=rules).search("sofa", index=demo)
    assert re.findall("Rule .* no product", caplog.text) == ["Rule 2 (block brand=Nosuch) matches no product"]
