"""Faults on the real server, or through a proxy in front of it."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from esstack.core.errors import ServerError
from tests.support import nodes
from tests.support.catalogues import build_names, held, ids, load
from tests.support.proxy import DropConnection, Response

TITLES = {"a": "Red mug", "b": "Blue kettle", "c": "Green teapot"}


def at(ending, answer):
    return lambda request, forward: (
        answer(request, forward) if request.path.endswith(ending) else forward(request)
    )


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("esstack.index.connection.FIRST_PAUSE_SECONDS", 0.01)


@pytest.mark.parametrize("fault", [429, 500, 503, "dropped before", "dropped after"])
def test_every_request_survives_failing_once(stack, proxied, proxy, name, fault):
    load(stack, name, {"old": "Jug"})
    failed = set()

    def first_try_fails(request, forward):
        if (key := (request.method, request.path, request.body)) in failed:
            return forward(request)
        failed.add(key)
        if isinstance(fault, int):
            return Response.error(fault, "exception", "busy")
        if fault == "dropped after":
            forward(request)
        raise DropConnection

    proxy.intercept = first_try_fails
    load(proxied, name, TITLES)
    assert held(stack, name) == TITLES
    assert ids(proxied.search("mug", index=name))[0] == "a"


def test_only_the_items_that_got_a_429_are_sent_again(stack, proxied, proxy, name):
    def reject_the_last(request, forward):
        if len(request.lines) == 2:
            return forward(request)
        request.body = b"\n".join(request.body.splitlines()[:4]) + b"\n"
        reply = forward(request)
        reply.json["items"].append(
            {"index": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}}
        )
        return reply

    proxy.intercept = at("_bulk", reject_the_last)
    load(proxied, name, TITLES)
    assert [request.lines[0] for request in proxy.requests if request.path.endswith("_bulk")][1:] == [
        {"index": {"_id": "c"}}
    ]
    assert held(stack, name) == TITLES


def test_retries_back_off_and_end(proxied, proxy, demo, monkeypatch):
    pauses = []
    monkeypatch.setattr("esstack.index.connection.time.sleep", pauses.append)
    proxy.intercept = at(
        "_msearch", lambda *_: Response(502, b"<html>Bad gateway</html>", {"content-type": "text/html"})
    )
    with pytest.raises(ServerError, match=r"502.*retrying did not help"):
        proxied.search("mug", index=demo)
    assert pauses == [0.01, 0.02]


def test_a_full_disk_is_named_and_not_retried(stack, proxied, proxy, name):
    load(stack, name, {"old": "Jug"})

    def fill_the_disk(request, forward):  # The block that the server itself sets at its flood stage.
        stack.client.indices.put_settings(
            index=request.path.split("/")[1], settings={"blocks.read_only_allow_delete": True}
        )
        return forward(request)

    proxy.intercept = at("_bulk", fill_the_disk)
    with pytest.raises(ServerError, match="disk is full: free some space"):
        load(proxied, name, TITLES)
    assert sum(request.path.endswith("_bulk") for request in proxy.requests) == 1
    assert (held(stack, name), len(build_names(stack, name))) == ({"old": "Jug"}, 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"timed_out": True}, "timed out on the search for 'mug'. Check"),
        (
            {"_shards": {"failed": 1, "failures": [{"reason": {"reason": "node left"}}]}},
            "some shards failed: node left",
        ),
    ],
)
def test_a_timed_out_or_partial_search_is_an_error(proxied, proxy, demo, damage, message):
    def spoil(request, forward):
        reply = forward(request)
        reply.json["responses"][0] |= damage
        return reply

    proxy.intercept = at("_msearch", spoil)
    with pytest.raises(ServerError, match=message):
        proxied.search("mug", index=demo, verbatim=True)


def test_a_server_that_does_not_answer_in_time(stack_with, proxy, demo):
    proxy.intercept = at("_msearch", lambda request, forward: time.sleep(1) or forward(request))
    with pytest.raises(ServerError, match=r"timed out.*ESSTACK_REQUEST_TIMEOUT"):
        stack_with(url=proxy.url, request_timeout=0.5).search("mug", index=demo, stage="bm25")


def test_an_address_with_no_server_shows_no_password(offline_cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = offline_cli(
            "indices", "--url", f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}", status=1
        )
    assert "Cannot reach Elasticsearch at http://127.0.0.1" in result.stderr
    assert "hunter2" not in result.output


def test_password_certificate_and_privileges_on_a_secured_node(stack_with, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with nodes.secured_node(tmp_path / "node", "reader-password") as node:
        right = {
            "url": node.url,
            "username": node.username,
            "password": node.password,
            "ca_cert": node.ca_cert,
        }
        admin = stack_with(**right)
        load(admin, "shop", TITLES)
        reader = stack_with(**right | {"username": "reader", "password": "reader-password"})
        assert ids(reader.search("mug", index="shop"))[0] == "a"
        with pytest.raises(ServerError, match=r"unauthorized.*Grant this user"):
            load(reader, "shop", {"x": "Jug"})
        writer = stack_with(**right | {"username": "writer", "password": "reader-password"})
        load(writer, "shop", {"x": "Jug", "y": "Pot"})
        assert writer.delete("x", index="shop").products == 1
        writer.rollback("shop")
        assert held(reader, "shop") == TITLES
        wrong = {"password": "wrong"}, {"ca_cert": None}, {"ca_cert": tmp_path / "other.pem"}
        for change, fix in zip(
            wrong, ("ESSTACK_PASSWORD", "ESSTACK_CA_CERT", "ESSTACK_CA_CERT"), strict=True
        ):
            with pytest.raises(ServerError, match=fix):
                stack_with(**right | change).search("mug", index="shop")


def test_ctrl_c_clears_its_build_and_prints_no_traceback(stack, proxy, cluster_environment, name):
    old = load(stack, name, TITLES)
    first = itertools.count()

    def interrupt(request, forward):
        if not next(first):
            process.send_signal(signal.SIGINT)
        return forward(request)

    proxy.intercept = at("_bulk", interrupt)
    process = subprocess.Popen(
        [sys.executable, "-m", "esstack", "ingest", "sample", "--index", name, "--allow-shrink"],
        env=os.environ | cluster_environment | {"ESSTACK_URL": proxy.url},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert (process.returncode, held(stack, name), build_names(stack, name)) == (1, TITLES, [old.build])


def test_two_ingests_from_one_home_wait_for_each_other(stack, name):
    catalogues = [TITLES, {"x": "Jug", "y": "Pot"}]
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda titles: load(stack, name, titles), catalogues))
    assert sorted(report.build for report in reports) == build_names(stack, name)
    assert held(stack, name) in catalogues
