"""A real Kibana in Docker, in front of the test cluster's container."""

import json
import os
from urllib.parse import urlsplit

import httpx
import pytest
import urllib3

IMAGE = os.environ.get("ESSTACK_TEST_IMAGE", "")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not IMAGE, reason="Kibana needs Docker: set ESSTACK_TEST_IMAGE to a version, such as 8.19.21"
    ),
]


@pytest.fixture(scope="module")
def kibana(cluster):
    from testcontainers.core.container import DockerContainer

    server = (
        DockerContainer(f"docker.elastic.co/kibana/kibana:{IMAGE.rpartition(':')[2]}")
        .with_kwargs(extra_hosts={"host.docker.internal": "host-gateway"})
        .with_env("ELASTICSEARCH_HOSTS", f"http://host.docker.internal:{urlsplit(cluster['url']).port}")
        .with_env("TELEMETRY_OPTIN", "false")
        .with_exposed_ports(5601)
    )
    with server:
        url = f"http://{server.get_container_host_ip()}:{server.get_exposed_port(5601)}"
        patiently = urllib3.Retry(150, status_forcelist=(404, 500, 503), backoff_factor=0.5, backoff_max=2)
        for path in ("/api/status", "/api/spaces/space/default"):  # Spaces wait for the licence.
            assert urllib3.request("GET", url + path, retries=patiently, timeout=30).status == 200
        with httpx.Client(base_url=url, headers={"kbn-xsrf": "true"}, timeout=60, trust_env=False) as client:
            client.post("/api/spaces/space", json={"id": "search", "name": "Search"}).raise_for_status()
            yield client


@pytest.fixture(scope="module")
def results(stack, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    stack.evaluate(index=demo, out=folder, sample=5)
    return folder


@pytest.mark.parametrize(("space", "root"), [("default", ""), ("search", "/s/search")])
def test_kibana_takes_the_objects_twice_and_finds_the_fields(cli, kibana, results, space, root):
    command = "kibana", results, "--kibana-url", kibana.base_url, "--space", space
    facts = cli.json(*command)
    assert cli.json(*command) == facts

    wanted = {"type": ["dashboard"], "includeReferencesDeep": True}
    export = kibana.post(f"{root}/api/saved_objects/_export", json=wanted).raise_for_status()
    *objects, details = map(json.loads, export.content.splitlines())
    assert (details["exportedCount"], details["missingRefCount"]) == (9, 0)
    assert [saved["id"] for saved in objects if saved["type"] == "dashboard"] == [
        facts["dashboard"].rpartition("/")[2]
    ]

    views = {view["title"]: view["id"] for view in kibana.get(f"{root}/api/data_views").json()["data_view"]}
    expected = {
        facts["index"]: "title",
        facts["indices"]["queries"]: "ndcg@10",
        facts["indices"]["stages"]: "metrics.mrr",
    }
    for index, field in expected.items():
        assert (
            field
            in kibana.get(f"{root}/api/data_views/data_view/{views[index]}").json()["data_view"]["fields"]
        )


def test_a_missing_space_is_named(cli, kibana, results):
    refused = cli("kibana", results, "--kibana-url", kibana.base_url, "--space", "sales", status=1)
    assert "no space 'sales'" in refused.stderr
