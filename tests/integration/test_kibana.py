"""Real Elasticsearch, and a strict mock of Kibana."""

import base64
import copy
import json
import shutil
import socket
import ssl

import httpx
import pytest
import trustme

from esstack.evaluation.kibana import documents
from tests.support.catalogues import load
from tests.support.kibana import MockKibana, refusal
from tests.support.proxy import Response

ODD = 'Mug <script>alert(1)</script> {title} "é"'


@pytest.fixture(scope="module")
def evaluated(stack_with, tmp_path_factory):
    folder, stack = tmp_path_factory.mktemp("kibana"), stack_with(reranker="none", match=False)
    load(stack, "kibana-shop", {"a": ODD, "b": "Steel kettle", "c": "Teapot"})
    (folder / "labels.csv").write_text(
        "query,id,grade,tags\nkettle,b,Exact,kitchen\nmug,c,Exact,\nmug,a,Irrelevant,\nzzz,c,Exact,\n"
    )
    stack.evaluate(index="kibana-shop", judgments=folder / "labels.csv", out=folder / "out", metrics=["P.5"])
    return folder / "out"


@pytest.fixture
def results(evaluated, stack, tmp_path):
    before = ours(stack)
    yield shutil.copytree(evaluated, tmp_path / "results")
    for index in ours(stack) - before:
        stack.client.indices.delete(index=index)


@pytest.fixture
def kibana(cluster):
    login = base64.b64encode(f"{cluster['username']}:{cluster['password']}".encode()).decode()
    with MockKibana(f"Basic {login}", spaces=["search"], base_path="/kbn") as mock:
        yield mock


@pytest.fixture
def send(cli, results, kibana):
    """Returns the JSON, or with `status`, the one error message."""

    def send(*flags, folder=results, url=kibana.url, status=0):
        result = cli("kibana", folder, "--kibana-url", url, "--json", *flags, status=status)
        assert not status or (result.stderr.count("\n"), result.stdout) == (1, "")
        return result.stderr if status else json.loads(result.stdout)

    return send


def ours(stack):
    return set(stack.client.indices.get(index="esstack-.kibana-*"))


def held(stack, index):
    return [hit["_source"] for hit in stack.client.search(index=index, size=100)["hits"]["hits"]]


def test_the_documents_are_what_was_measured(send, stack, results, monkeypatch):
    monkeypatch.setattr(documents, "PAGE", 2)
    facts = send("--index", "kibana-shop")
    assert facts["documents"] == {"queries": 9, "stages": 3}
    rows = {(row["query"], row["stage"]): row for row in held(stack, facts["indices"]["queries"])}
    stages = {row["stage"]: row for row in held(stack, facts["indices"]["stages"])}
    for stage in json.loads((results / "metrics.json").read_text())["stages"]:
        scores = [row["ndcg@10"] for row in rows.values() if row["stage"] == stage["name"]]
        assert sum(scores) / 3 == pytest.approx(stage["metrics"]["ndcg@10"])
        assert stages[stage["name"]]["metrics"]["P_5"] == stage["metrics"]["P.5"]
        assert stages[stage["name"]]["latency_ms"] == stage["latency_ms"]

    first, last = rows["mug", "bm25"], rows["mug", "hybrid"]
    assert first["hits"] == [{"rank": 1, "id": "a", "title": ODD, "label": "Irrelevant"}]
    assert first["top_hits"] == f"1. [Irrelevant] {ODD}"
    assert {hit["id"]: hit["label"] for hit in last["hits"]} == {
        "a": "Irrelevant",
        "b": "Unjudged",
        "c": "Exact",
    }
    assert (first["final"], first["losses"], last["final"], last["step"]) == (False, {}, True, "3. hybrid")
    assert 0 < last["change"] == pytest.approx(1 - sum(last["losses"].values()))
    assert (rows["kettle", "dense"]["tags"], last["tags"]) == (["kitchen"], ["untagged"])
    assert rows["zzz", "bm25"]["hits"] == []


def test_every_panel_finds_its_fields_and_rows(cli, stack, results, kibana, monkeypatch):
    monkeypatch.chdir(results.parent)
    printed = cli("kibana", "--kibana-url", kibana.url + "/").stdout
    objects = kibana.spaces["default"]
    (dashboard,) = (saved for saved in objects.values() if saved["type"] == "dashboard")
    assert printed == f"{kibana.url}/app/dashboards#/view/{dashboard['id']}\n"
    views = {
        id: saved["attributes"]["title"] for (type, id), saved in objects.items() if type == "index-pattern"
    }
    assert sorted(stack.client.count(index=index)["count"] for index in views.values()) == [3, 3, 9]
    assert stack.client.count(index="kibana-shop*")["count"] == 3
    assert len(dashboard["references"]) == 6
    for link in dashboard["references"]:
        panel = objects[link["type"], link["id"]]
        index, attributes = views[panel["references"][0]["id"]], panel["attributes"]
        if link["type"] == "lens":
            (layer,) = attributes["state"]["datasourceStates"]["formBased"]["layers"].values()
            by, *fields = (column["sourceField"] for column in layer["columns"].values())
            means = {field: {"avg": {"field": field}} for field in fields}
            query = {"query_string": {"query": attributes["state"]["query"]["query"] or "*"}}
            found = stack.client.search(
                index=index, query=query, aggs={"x": {"terms": {"field": by}, "aggs": means}}
            )
            bars = found["aggregations"]["x"]["buckets"]
            assert bars
            assert all(bar[field]["value"] is not None for bar in bars for field in fields)
        else:
            query = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])["query"]["query"]
            found = stack.client.search(
                index=index,
                query={"query_string": {"query": query or "*"}},
                fields=attributes["columns"],
                sort=[{field: direction} for field, direction in attributes["sort"]],
            )
            assert set(found["hits"]["hits"][0]["fields"]) == set(attributes["columns"])


def test_a_second_run_replaces_the_first_and_spares_other_folders(
    send, stack, stack_with, results, kibana, tmp_path
):
    first, objects = send(), copy.deepcopy(kibana.spaces)
    assert send(folder=results / "runs" / "..") == first
    assert kibana.spaces == objects
    assert len(held(stack, first["indices"]["queries"])) == 9

    other = send(folder=shutil.copytree(results, tmp_path / "other" / "results"))
    (tmp_path / "fewer.csv").write_text("query,id,grade\nteapot,c,1\n")
    stack_with(reranker="none", match=False).evaluate(
        index="kibana-shop", judgments=tmp_path / "fewer.csv", out=results
    )
    assert send()["dashboard"] == first["dashboard"] != other["dashboard"]
    assert [row["query"] for row in held(stack, first["indices"]["queries"])] == ["teapot"] * 3
    assert len(held(stack, other["indices"]["queries"])) == 9


def test_each_space_keeps_its_own_objects(send, kibana):
    send()
    url = send("--space", "search")["dashboard"]
    assert url.startswith(f"{kibana.url}/s/search/app/")
    assert send("--set", "kibana_space=search")["dashboard"] == url
    assert len(kibana.spaces["search"]) == len(kibana.spaces["default"]) == 10


def test_the_url_follows_an_id_that_kibana_changed(send, kibana):
    send()
    kibana.spaces["search"], kibana.spaces["default"] = kibana.spaces["default"], {}
    assert ("dashboard", send()["dashboard"].rpartition("/")[2]) in kibana.spaces["default"]


@pytest.mark.parametrize("as_alias", [False, True])
def test_an_index_of_someone_else_is_left_alone(send, stack, as_alias):
    queries, stages = send()["indices"].values()
    stack.client.indices.delete(index=stages)
    theirs = f"{stages}-theirs" if as_alias else stages
    stack.client.indices.create(index=theirs, aliases={stages: {}} if as_alias else None)
    stack.client.index(index=theirs, document={"mine": 1}, refresh=True)
    assert "esstack did not make it" in send(status=1)
    assert (held(stack, stages), len(held(stack, queries))) == ([{"mine": 1}], 9)


def test_bad_input_changes_nothing(send, stack, results, kibana):
    before = ours(stack)
    assert "for 'kibana-shop', not 'other'" in send("--index", "other", status=2)
    assert "no whole results" in send(folder=results / "nowhere", status=1)
    assert "kibana_space" in send("--space", "../search", status=2)
    for url in (
        kibana.url.removeprefix("http://"),
        kibana.url + "/app/home#/",
        kibana.url.replace("//", "//a:hush@"),
    ):
        message = send(url=url, status=2)
        assert ("must look like" in message, "hush" in message) == (True, False)
    assert "no space 'sales'. Create it" in send("--space", "sales", status=1)
    assert "Set --kibana-url" in send("--space", "search", url=kibana.url.removesuffix("/kbn"), status=1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "Cannot reach Kibana" in send(url=f"http://127.0.0.1:{deaf.getsockname()[1]}", status=1)
    kibana.authorization = "ApiKey other"
    assert "(401): Unauthorized. It is sent the cluster's login" in send("--space", "search", status=1)
    (results / "runs" / "dense.trec").unlink()
    assert "dense.trec" in send(status=1)
    assert (ours(stack), kibana.spaces) == (before, {"default": {}, "search": {}})


FAILED = {"success": False, "errors": [{"type": "lens", "id": "x", "error": {"type": "ambiguous_conflict"}}]}


@pytest.mark.parametrize(
    ("ending", "reply", "expected"),
    [
        ("status", Response(200, b"<html>A shop</html>"), "does not answer as Kibana does"),
        ("status", Response(503, b"Kibana server is not ready yet"), "If it is starting, wait"),
        (
            "_import",
            refusal(403, "Forbidden", "Unable to bulk_create lens"),
            "bulk_create lens. In this space, grant",
        ),
        ("_import", refusal(401, "Unauthorized"), "ESSTACK_API_KEY"),
        ("_import", Response(200, FAILED), "(lens x: ambiguous_conflict). Check"),
    ],
)
def test_a_refusal_is_one_message_with_its_fix(send, kibana, ending, reply, expected):
    kibana.faults[ending] = reply
    assert expected in send(status=1)


def test_the_login_follows_no_redirect_and_takes_no_proxy(send, kibana, monkeypatch):
    with MockKibana() as elsewhere:
        for name in ("http_proxy", "no_proxy"):
            monkeypatch.delenv(name.upper(), raising=False)
            monkeypatch.setenv(name, elsewhere.url if name == "http_proxy" else "")
        kibana.faults["_import"] = Response(
            307, b"", {"location": f"{elsewhere.url}/api/saved_objects/_import"}
        )
        assert "redirects (307)" in send(status=1)
        assert not elsewhere.requests


def test_an_api_key_and_the_clusters_authority_are_used(send, kibana, proxy, tmp_path):
    def with_the_real_login(request, forward):
        request.headers["authorization"] = kibana.authorization
        return forward(request)

    proxy.intercept = with_the_real_login
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    flags = "--url", proxy.url, "--set", "api_key=a2V5"
    with MockKibana("ApiKey a2V5", tls=tls) as secure:
        assert "ESSTACK_CA_CERT" in send(*flags, url=secure.url, status=1)
        assert "Cannot read" in send(*flags, "--set", "ca_cert=nowhere.pem", url=secure.url, status=2)
        assert not secure.requests
        facts = send(*flags, "--set", f"ca_cert={tmp_path / 'ca.pem'}", url=secure.url)
        assert facts["dashboard"].startswith(secure.url)


def test_the_local_server_says_how_to_get_a_kibana(offline_cli, evaluated, monkeypatch):
    monkeypatch.setattr(httpx.Client, "send", lambda *_, **__: pytest.fail("A request was made."))
    assert "docker/compose.yaml" in offline_cli("kibana", evaluated, status=2).stderr


def test_the_local_servers_password_is_never_sent(offline_cli, local_endpoint, results):
    with MockKibana() as mock:
        assert "has no Kibana" in offline_cli("kibana", results, "--kibana-url", mock.url).stderr
    assert len(mock.requests) == 2
    for request in mock.requests:
        assert "authorization" not in request.headers
        assert local_endpoint.password not in repr(request)
