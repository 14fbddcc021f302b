"""The local server's life cycle, on the real thing. A start takes seconds, so a test covers several steps."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import urllib3

from esstack.core.errors import ServerError
from esstack.index.local import LocalServer
from esstack.index.local.process import NodeProcess

START = """
import json, pathlib, sys
from esstack.index.local import LocalServer
server = LocalServer(pathlib.Path(sys.argv[1]), 512)
server.start()
print(json.dumps({**server.status(), "modules": list(sys.modules)}))
"""


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "my hôme"
    yield home
    LocalServer(home).stop()


def start_command(home, **options):
    return subprocess.Popen([sys.executable, "-c", START, home], stdout=subprocess.PIPE, **options)


def outcome(command):
    output, _ = command.communicate(timeout=600)  # Would hang if the server held the pipe.
    assert command.returncode == 0
    return json.loads(output)


def call(endpoint, method, path, body=None):
    headers = urllib3.make_headers(basic_auth=f"{endpoint.username}:{endpoint.password}")
    return urllib3.request(method, endpoint.url + path, json=body, headers=headers, timeout=60)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_life_cycle(home, monkeypatch):
    server = LocalServer(home, 512)
    process = NodeProcess(home / "server" / "node")
    for name in ("ES_JAVA_OPTS", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "ES_PATH_CONF", "ES_TMPDIR"):
        monkeypatch.setenv(name, "-XX:+Nonsense")

    # A command is killed half-way through a start; then two more start at once.
    killed = start_command(home, umask=0o077)
    wait_for(lambda: process.alive() and process.log.stat().st_size)
    killed.kill()
    killed.communicate()
    assert server.running() is None
    first, second = map(outcome, [start_command(home), start_command(home)])
    assert first["pid"] == second["pid"] == server.status()["pid"]

    # It has outlived them, and finding it loads nothing heavy.
    assert not {"jgo", "urllib3", "filelock", "subprocess"} & set(outcome(start_command(home))["modules"])
    with server.borrowed() as endpoint:
        assert call(endpoint, "PUT", "/shop/_doc/1?refresh=true", {"title": "mug"}).status == 201
        assert call(endpoint, "PUT", "/damaged/_doc/1?refresh=true", {"title": "cup"}).status == 201
    assert server.running() == endpoint
    assert_private(server, endpoint)

    # After a crash it comes back on the same port, with its documents.
    os.kill(first["pid"], signal.SIGKILL)
    wait_for(lambda: server.running() is None)
    with server.borrowed() as restarted:
        assert restarted == endpoint
        assert call(restarted, "GET", "/shop/_count").json()["count"] == 1
        damaged = call(restarted, "GET", "/damaged/_settings").json()["damaged"]["settings"]["index"]["uuid"]
    assert not process.alive()
    assert not server.stop()

    # Neither a busy port nor a damaged index keeps the rest from being served.
    shutil.rmtree(home / "server" / "node" / "data" / "indices" / damaged / "0")
    with socket.create_server(("127.0.0.1", urlsplit(endpoint.url).port)):
        moved = server.start()
        assert moved.url != endpoint.url
        assert call(moved, "GET", "/shop/_count").json()["count"] == 1
        assert call(moved, "GET", "/_cluster/health").json()["status"] == "red"
    assert server.stop()
    assert not server.status()["running"]


def assert_private(server, endpoint):
    status = server.status()
    java = psutil.Process(status["pid"])
    (node,) = call(endpoint, "GET", "/_nodes/http,transport").json()["nodes"].values()
    addresses = node["http"]["bound_address"] + node["transport"]["bound_address"]
    assert {address.rpartition(":")[0] for address in addresses} == {"127.0.0.1"}
    assert urllib3.request("GET", endpoint.url + "/shop/_count").status == 401
    assert java.uids().effective != 0
    assert stat.S_IMODE(os.lstat(status["password_file"]).st_mode) == 0o600
    visible = [status, endpoint, java.cmdline(), java.parent().cmdline(), Path(status["log"]).read_text()]
    assert endpoint.password not in repr(visible)


def test_a_failed_start_shows_its_cause(home):
    server = LocalServer(home, heap_mb=0)
    with pytest.raises(ServerError, match=r"(?s)did not start.*heap size.*server\.log"):
        server.start()
    assert server.running() is None


def test_a_reused_pid_is_neither_taken_for_the_server_nor_stopped(home):
    node = home / "server" / "node"
    node.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        (node / "server.log").touch()
        (node / "process-group").write_text(str(stranger.pid))
        (node.parent / "ready.json").write_text(json.dumps({"pid": stranger.pid}))
        assert LocalServer(home).running() is None
        assert not LocalServer(home).stop()
    assert stranger.returncode == 0


def test_asking_about_a_new_home_creates_nothing(home):
    assert not LocalServer(home).status()["running"]
    assert not LocalServer(home).stop()
    assert not home.exists()


def test_a_home_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ServerError, match="ESSTACK_HOME"):
        LocalServer(tmp_path / "file").start()
