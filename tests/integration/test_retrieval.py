import json
import logging
from dataclasses import replace

import pytest

from esstack import Request, Step
from esstack.core.errors import ModelError, ServerError, UsageError
from tests.support.catalogues import ids, load
from tests.support.native_fusion import native_fusion
from tests.support.proxy import Response

QUERIES = [Request(text) for text in ("steel water bottle", "gift for a runner", "sofa")]
# Nothing needs the two lists' own scores.
FUSION_ALONE = {"reranker": "none", "min_similarity": -1, "match": False}


def refusing_fusion(status, kind, reason):
    def intercept(request, forward):
        return Response.error(status, kind, reason) if b'"rrf"' in request.body else forward(request)

    return intercept


def test_every_hit_shows_its_rank_at_each_stage(stack, demo):
    hits = stack.search("steel water bottle", index=demo, top=5)
    assert [hit.stages["cross_encoder"].rank for hit in hits] == [1, 2, 3, 4, 5]
    assert list(hits[0].stages) == ["bm25", "dense", "hybrid", "match", "rescore", "cross_encoder"]
    assert "bottle" in hits[0].title.lower()
    alone = stack.search("steel water bottle", index=demo, stage="bm25", top=100)
    assert alone[hits[0].stages["bm25"].rank - 1].id == hits[0].id


def test_a_batch_ranks_as_single_queries_do(stack, demo):
    pipeline = stack.pipeline(demo)
    assert [r.ids for r in pipeline.run(QUERIES)] == [pipeline.run([query])[0].ids for query in QUERIES]


def test_more_hits_than_the_usual_depth(stack, demo):
    assert len(set(ids(stack.search("gift", index=demo, top=250, stage="dense")))) == 250


@pytest.mark.parametrize("fusion", ["rrf", "linear"])
def test_native_and_python_fusion_agree(stack_with, cluster, proxy, demo, fusion):
    in_a_container = cluster["username"] == "elastic"  # That server has the real retrievers.
    proxy.intercept = None if in_a_container else native_fusion()
    pipelines = [
        stack_with(
            url=proxy.url, fusion=fusion, native_fusion=on, understand="none", **FUSION_ALONE
        ).pipeline(demo)
        for on in (True, False)
    ]
    native, python = (pipeline.run(QUERIES) for pipeline in pipelines)
    for one, other in zip(native, python, strict=True):
        theirs, ours = one.step("hybrid").scores, other.step("hybrid").scores
        assert list(theirs.values()) == pytest.approx(
            list(ours.values()), abs=1e-3
        )  # Ties in BM25 may swap ranks.
        assert one.ids[:10] == other.ids[:10]
    searches = [request for request in proxy.requests if request.path.endswith("_msearch")]
    assert [f'"{fusion}"'.encode() in request.body for request in searches] == [True, False]


def test_native_rrf_gives_as_many_hits_as_were_asked_for(stack, stack_with, proxy, name):
    """llama_index 8635"""
    load(stack, name, {f"p{n}": f"mug number {n}" for n in range(30)})
    proxy.intercept = native_fusion()
    assert (
        len(
            stack_with(url=proxy.url, depth=15, **FUSION_ALONE).search(
                "mug", index=name, top=15, stage="hybrid", verbatim=True
            )
        )
        == 15
    )
    fused = next(r for r in proxy.requests if r.path.endswith("_msearch")).lines[-1]["retriever"]["rrf"]
    assert fused["rank_window_size"] == fused["retrievers"][1]["knn"]["k"] == 15


@pytest.mark.parametrize(
    "intercept",
    [native_fusion(licensed=False), refusing_fusion(400, "parsing_exception", "unknown retriever [rrf]")],
)
def test_without_native_fusion_python_fuses_and_says_so_once(proxied, proxy, demo, caplog, intercept):
    """redbox 203"""
    proxy.intercept = intercept
    with caplog.at_level(logging.INFO, "esstack"):
        results = proxied.evaluate(index=demo, sample=3)
    assert results.protocol["fusion"] == "rrf, in Python"
    assert caplog.text.count("Fusing in Python") == 1


def test_any_other_403_is_an_error(proxied, proxy, demo):
    """redbox 203"""
    proxy.intercept = refusing_fusion(
        403, "security_exception", "action [search] is unauthorized for user [x]"
    )
    with pytest.raises(ServerError, match=r"unauthorized for user .* Grant"):
        proxied.evaluate(index=demo, sample=3)


def test_a_licence_that_runs_out_midway_changes_no_result(stack_with, proxy, demo):
    stack = stack_with(url=proxy.url, **FUSION_ALONE)
    proxy.intercept = native_fusion()
    before = ids(stack.search("sofa", index=demo))
    proxy.intercept = native_fusion(licensed=False)
    assert ids(stack.search("sofa", index=demo)) == before


@pytest.mark.parametrize(("settings", "searches"), [({}, ["query", "knn"]), (FUSION_ALONE, ["retriever"])])
def test_retrieval_runs_once_on_a_licensed_server(stack_with, proxy, demo, settings, searches):
    proxy.intercept = native_fusion()
    assert (
        stack_with(url=proxy.url, **settings).pipeline(demo).run([Request("sofa", verbatim=True)], "hybrid")
    )
    bodies = [body for r in proxy.requests if r.path.endswith("_msearch") for body in r.lines[1::2]]
    assert [key for body in bodies for key in ("query", "knn", "retriever") if key in body] == searches


@pytest.mark.parametrize("faithful", [True, False])
def test_evaluate_checks_the_servers_fusion_against_its_own(stack_with, proxy, demo, caplog, faithful):
    def fusing(request, forward):
        if not faithful:
            request.body = request.body.replace(b'"rank_constant":60', b'"rank_constant":5')
        return native_fusion()(request, forward)

    proxy.intercept = fusing
    fusion = stack_with(url=proxy.url).evaluate(index=demo, sample=5).protocol["fusion"]
    assert fusion == "rrf, native" + ", but unlike esstack's own on 5 of 5 queries" * (not faithful)
    assert ("differs from esstack's" in caplog.text) != faithful


def test_a_login_that_may_open_no_point_in_time_still_searches(stack_with, proxy, demo, name):
    """elasticsearch 69572"""
    reason = "action [indices:data/read/open_point_in_time] is unauthorized for API key id [k]"
    proxy.intercept = lambda request, forward: (
        Response.error(403, "security_exception", reason)
        if b'"rrf"' in request.body or request.path.endswith("_pit")
        else forward(request)
    )
    stack = stack_with(url=proxy.url, **FUSION_ALONE)
    assert len(stack.search("sofa", index=demo)) == 10
    with pytest.raises(ServerError, match=r"`read` on the indices behind it"):
        stack.copy(demo, index=name)


def test_every_request_is_one_that_both_8_and_9_accept(proxied, proxy, name):
    """elasticsearch-py 2923. An 8.x server refuses the 9.x media type; a 9.x server takes the 8.x one."""
    load(proxied, name, {"a": "Mug"})
    assert ids(proxied.search("mug", index=name)) == ["a"]
    assert all(request.headers["accept"].endswith("compatible-with=8") for request in proxy.requests)
    assert all(request.path != "/" for request in proxy.requests)


def test_a_search_that_fails_inside_a_200_names_its_query(proxied, proxy, demo):
    """haystack-core-integrations 3068"""

    def spoil_the_second(request, forward):
        if request.path.endswith("_msearch"):
            lines = request.lines
            lines[3]["knn"]["query_vector"] = [1.0]
            request.body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        return forward(request)

    proxy.intercept = spoil_the_second
    with pytest.raises(ServerError, match=r"'gift for a runner'.*dimensions"):
        proxied.pipeline(demo, understand="none").run(QUERIES, "dense")


def test_operators_in_a_query_are_plain_text(stack, name):
    """ESCI queries"""
    titles = {
        "!awnmower tires": "Awnmower tires",
        "48” level": '48" box level',
        "c++ (2nd ed.)": "C++ Primer, 2nd ed.",
        "a AND b": "Vitamin B",
        "50%": "50% cotton",
        "the": "The The",
        'x"}},{"match_all":{}}': "Size X",
    }
    load(stack, name, titles)
    for text in titles:
        assert ids(stack.search(text, index=name, stage="bm25")) == [text]
        assert text in ids(stack.search(text, index=name))


@pytest.mark.parametrize(("text", "cause"), [(" ", "empty"), ("x" * 10_001, "limit is 10,000")])
def test_an_empty_or_huge_query_is_refused(stack, demo, text, cause):
    with pytest.raises(UsageError, match=cause):
        stack.search(text, index=demo)


def test_the_longest_query_allowed_works(stack, demo):
    assert "bm25" in stack.search("sofa " + " ".join(f"w{n}" for n in range(1800)), index=demo)[0].stages


def test_another_encoder_than_the_indexs_is_refused(stack_with, demo):
    other = stack_with(encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    with pytest.raises(ModelError, match="does not give the vectors that this index was built with"):
        other.search("mug", index=demo)


def test_a_users_own_stage_runs_last(stack, demo):
    class Cheapest:
        name, depth = "cheapest", 5

        def rerank(self, requests, rankings):
            return [
                r.with_head(Step.by_score(self.name, {p.id: -p.attributes["price"] for p in r.head(5)}))
                for r in rankings
            ]

    pipeline = stack.pipeline(demo)
    hits = replace(pipeline, rerankers=[*pipeline.rerankers, Cheapest()]).search(Request("sofa"), top=5)
    prices = [hit.product.attributes["price"] for hit in hits]
    assert prices == sorted(prices)
    assert set(ids(hits)) == set(ids(stack.search("sofa", index=demo, top=5)))


def test_a_users_own_rewriter_runs_first(stack, demo):
    class Synonyms:
        def rewrite(self, requests):
            return [replace(request, text=request.text.replace("davenport", "sofa")) for request in requests]

    pipeline = replace(stack.pipeline(demo), rewriters=[Synonyms()])
    assert ids(pipeline.search(Request("davenport"))) == ids(stack.search("sofa", index=demo))
