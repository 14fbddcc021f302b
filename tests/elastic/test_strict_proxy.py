"""The proxy, and its emulated retrievers against the cases of Elasticsearch's own REST tests."""

from uuid import uuid4

import pytest
from elasticsearch import ApiError, AuthenticationException, ConnectionError, Elasticsearch

from tests.support.native_fusion import native_fusion
from tests.support.proxy import DropConnection, Proxy, Response

DOCUMENTS = {
    "1": {"text": "term term", "keyword": "other", "vector": [0]},
    "2": {"text": "other", "keyword": "other", "vector": [1]},
    "3": {"text": "term", "keyword": "keyword", "vector": [2]},
    "4": {},
    "0": {},
}
KNN = {"knn": {"field": "vector", "query_vector": [0], "k": 3, "num_candidates": 3}}
TEXT = {"standard": {"query": {"term": {"text": "term"}}}}
KEYWORD = {"standard": {"query": {"term": {"keyword": "keyword"}}}}
ONLY_KEYWORD = KEYWORD["standard"]["query"]


def scoring(scores):
    should = [{"constant_score": {"filter": {"term": {"id": key}}, "boost": s}} for key, s in scores.items()]
    return {"standard": {"query": {"bool": {"should": should}}}}


def rrf(*children, **options):
    return {"rrf": {"retrievers": children, "rank_constant": 1, **options}}


def linear(*parts):
    entries = [{"retriever": scoring(scores), "weight": w, "normalizer": name} for scores, w, name in parts]
    return {"linear": {"retrievers": entries}}


def connect(url, endpoint):
    return Elasticsearch(
        url, basic_auth=(endpoint.username, endpoint.password), http_compress=True, max_retries=0
    )


@pytest.fixture(scope="module")
def index(local_endpoint):
    name = f"proxy-{uuid4().hex}"
    properties = {
        "id": {"type": "keyword"},
        "text": {"type": "text"},
        "keyword": {"type": "keyword"},
        "vector": {
            "type": "dense_vector",
            "dims": 1,
            "similarity": "l2_norm",
            "index_options": {"type": "flat"},
        },
    }
    with connect(local_endpoint.url, local_endpoint) as direct:
        direct.indices.create(index=name, mappings={"properties": properties})
        lines = [
            line for key, doc in DOCUMENTS.items() for line in ({"index": {"_id": key}}, {"id": key, **doc})
        ]
        direct.bulk(index=name, operations=lines, refresh=True)
        yield name
        direct.indices.delete(index=name)


@pytest.fixture
def proxy(local_endpoint):
    with Proxy(local_endpoint.url, native_fusion()) as proxy:
        yield proxy


@pytest.fixture
def client(proxy, local_endpoint):
    with connect(proxy.url, local_endpoint) as client:
        yield client


def assert_hits(reply, expected):
    hits = reply["hits"]["hits"]
    assert [hit["_id"] for hit in hits] == list(expected)
    assert [hit["_score"] for hit in hits] == pytest.approx(list(expected.values()), abs=1e-5)


@pytest.mark.parametrize(
    ("retriever", "expected"),
    [
        (rrf(KNN, TEXT), {"1": 1, "3": 0.58333, "2": 0.33333}),
        (rrf(TEXT, KEYWORD), {"3": 0.83333, "1": 0.5}),
        (rrf(KNN, TEXT, KEYWORD), {"3": 1.08333, "1": 1, "2": 0.33333}),
        (rrf(KNN, TEXT, KEYWORD, filter=ONLY_KEYWORD), {"3": 1.5}),
        (rrf({"knn": {**KNN["knn"], "k": 1}}, filter=[ONLY_KEYWORD]), {"3": 0.5}),
        (rrf(scoring({"0": 1}), scoring({"4": 1}), scoring({"1": 1})), {"1": 0.5, "4": 0.5, "0": 0.5}),
        (rrf(scoring({"absent": 1})), {}),
        (
            linear(({"1": 10, "2": 9, "3": 5}, 10, "minmax"), ({"4": 1}, 2, "none")),
            {"1": 10, "2": 8, "4": 2, "3": 0},
        ),
        (
            linear(({"1": 3, "2": 4}, 10, "l2_norm"), ({"3": 6, "4": 8}, 2, "l2_norm")),
            {"2": 8, "1": 6, "4": 1.6, "3": 1.2},
        ),
        (linear(({"1": 7}, 1, "minmax"), ({"2": 0}, 1, "l2_norm")), {"1": 1, "2": 0}),
    ],
)
def test_fused_scores(client, index, retriever, expected):
    assert_hits(client.search(index=index, retriever=retriever), expected)


def test_pages_end_at_the_window(client, index):
    child = scoring({"1": 4, "2": 3, "3": 2, "4": 1})
    page = client.search(index=index, retriever=rrf(child, child, rank_constant=10), from_=1)
    assert_hits(page, {"2": 2 / 12, "3": 2 / 13, "4": 2 / 14})
    beyond = client.search(index=index, retriever=rrf(child, child, rank_window_size=2), from_=10, size=2)
    assert_hits(beyond, {})
    assert page["hits"]["total"]["value"] == beyond["hits"]["total"]["value"] == 4


@pytest.mark.parametrize(
    ("search", "reason"),
    [
        (
            {"retriever": rrf(TEXT), "size": 100},
            "[rank_window_size: 10] be greater than or equal to [size: 100]",
        ),
        ({"retriever": rrf(rrf(TEXT), rank_window_size=20)}, "equal to [rank_window_size: 20]"),
        ({"retriever": rrf(TEXT, window_size=10)}, "unknown field [window_size]"),
        ({"retriever": rrf(TEXT, rank_constant=0)}, "[rank_constant]"),
        ({"retriever": rrf({"retriever": TEXT, "weight": 0.1})}, "unknown retriever"),
        ({"retriever": rrf({"knn": {"field": "vector", "query_vector": [0]}})}, "[k, num_candidates]"),
        ({"retriever": rrf({"knn": {**KNN["knn"], "boost": 2}})}, "unknown field [boost]"),
        ({"retriever": linear(({"1": 1}, -0.5, "none"))}, "[weight] must be non-negative, found [-0.5]"),
        ({"retriever": linear(({"1": 1}, 1, "zscore"))}, "[zscore]"),
        ({"retriever": rrf(TEXT), "query": ONLY_KEYWORD}, "[retriever] and [query]"),
        ({"retriever": rrf(TEXT), "allow_partial_search_results": True}, "[allow_partial_search_results]"),
        ({"retriever": rrf({"knn": {**KNN["knn"], "query_vector": [0, 1]}})}, "'[knn]' returned errors"),
    ],
)
def test_refusals(client, index, search, reason):
    with pytest.raises(ApiError) as refusal:
        client.search(index=index, **search)
    assert refusal.value.status_code == 400
    assert reason in refusal.value.body["error"]["reason"]


def test_msearch_keeps_order_fetch_options_and_single_failures(client, index):
    lean = {"stored_fields": "_none_", "docvalue_fields": ["id"], "size": 1}
    bad = rrf({"knn": {**KNN["knn"], "query_vector": [0, 1]}})
    searches = [line for r in (rrf(KNN, TEXT), bad, KEYWORD) for line in ({}, {"retriever": r, **lean})]
    wanted = "responses.status,responses.hits.hits.fields,responses.hits.hits._id"
    assert client.msearch(index=index, searches=searches, filter_path=wanted)["responses"] == [
        {"status": 200, "hits": {"hits": [{"fields": {"id": ["1"]}}]}},
        {"status": 400},
        {"status": 200, "hits": {"hits": [{"fields": {"id": ["3"]}}]}},
    ]


@pytest.mark.parametrize(
    ("retriever", "feature"),
    [(rrf(TEXT), "Reciprocal Rank Fusion (RRF)"), (linear(({"1": 1}, 1, "none")), "linear retriever")],
)
def test_one_unlicensed_body_fails_a_whole_msearch(proxy, client, index, retriever, feature):
    proxy.intercept = native_fusion(licensed=False)
    plain = [{"index": index}, {"retriever": TEXT}]
    assert client.msearch(searches=plain)["responses"][0]["status"] == 200
    with pytest.raises(ApiError) as refusal:
        client.msearch(searches=[*plain, {"index": index}, {"retriever": retriever}])
    assert refusal.value.status_code == 403
    assert refusal.value.body["error"]["reason"] == f"current license is non-compliant for [{feature}]"


def test_requests_are_recorded_and_can_be_failed(proxy, client, index):
    assert client.count(index=index, query=ONLY_KEYWORD)["count"] == 1
    assert [(r.method, r.path, r.json) for r in proxy.requests] == [
        ("POST", f"/{index}/_count", {"query": ONLY_KEYWORD})
    ]
    assert client.indices.exists(index=index)
    with pytest.raises(AuthenticationException):
        client.options(basic_auth=("esstack", "wrong")).count(index=index)

    proxy.intercept = lambda request, forward: Response.error(429, "es_rejected_execution_exception", "busy")
    with pytest.raises(ApiError, match="429"):
        client.count(index=index)

    def drop(request, forward):
        raise DropConnection

    proxy.intercept = drop
    with pytest.raises(ConnectionError):
        client.count(index=index)
