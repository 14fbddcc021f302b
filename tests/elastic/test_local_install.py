"""What comes before a start: Java, the download and the node's folder."""

import hashlib
import shutil

import pytest
from jgo.maven import PythonResolver

from esstack.core.errors import ServerError
from esstack.index.local import distribution, java
from esstack.index.local.account import can_reach
from esstack.index.local.node import failure_cause
from esstack.index.local.placement import place


@pytest.fixture
def add_java(tmp_path, monkeypatch):
    """A machine whose only Javas are those added."""
    monkeypatch.setattr(java, "INSTALL_FOLDERS", [(tmp_path / "jvm", "*")])
    monkeypatch.setattr(java, "can_reach", lambda program: "private" not in program.parts)
    monkeypatch.setenv("PATH", str(tmp_path / "on-path" / "bin"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv("ES_JAVA_HOME", raising=False)

    def add(folder, version):
        home = tmp_path / folder
        (home / "bin").mkdir(parents=True)
        (home / "bin" / "java").touch(mode=0o755)
        (home / "release").write_text(f'IMPLEMENTOR="Test"\nJAVA_VERSION="{version}"\n')
        return home

    return add


def test_the_newest_usable_java_wins_unless_one_is_named(add_java, monkeypatch):
    oldest = add_java("on-path", "17.0.15")
    assert java.find_java().home == oldest
    add_java("jvm/a", "21.0.9")
    add_java("jvm/private", "26")
    newest = add_java("jvm/b", "21.0.10")
    assert java.find_java().home == newest
    monkeypatch.setenv("JAVA_HOME", str(add_java("elsewhere", "25-ea")))
    assert java.find_java().version == (25,)
    monkeypatch.setenv("ES_JAVA_HOME", str(oldest))
    assert java.find_java().home == oldest


def test_missing_or_old_java_is_explained(add_java, monkeypatch, tmp_path):
    with pytest.raises(ServerError, match=r"17 or newer, but none was found\. Install"):
        java.find_java()
    add_java("jvm/old", "1.8.0_392")
    with pytest.raises(ServerError, match=r"Java 8\.0 .* is too old"):
        java.find_java()
    add_java("jvm/new", "21")
    monkeypatch.setenv("ES_JAVA_HOME", str(tmp_path / "typo"))
    with pytest.raises(ServerError, match=r"none in .*typo.*unset ES_JAVA_HOME"):
        java.find_java()


def serve_downloads(monkeypatch, content):
    def download(_, artifact):
        if isinstance(content, Exception):
            raise content
        artifact.cached_path.parent.mkdir(parents=True, exist_ok=True)
        artifact.cached_path.write_bytes(content)
        return artifact.cached_path

    monkeypatch.setattr(PythonResolver, "download", download)


def test_a_damaged_cached_archive_is_fetched_again(tmp_path, monkeypatch):
    monkeypatch.setattr(distribution, "SHA256", hashlib.sha256(b"whole").hexdigest())
    serve_downloads(monkeypatch, b"whole")
    distribution.fetch(tmp_path).write_bytes(b"who")
    assert distribution.fetch(tmp_path).read_bytes() == b"whole"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"altered", "SHA-256"), (ConnectionError("offline"), "Cannot download.*offline")],
)
def test_a_bad_download_installs_nothing(tmp_path, monkeypatch, content, message):
    monkeypatch.delenv("M2_REPO", raising=False)
    serve_downloads(monkeypatch, content)
    with pytest.raises(ServerError, match=message):
        distribution.install(tmp_path)
    assert not list(tmp_path.rglob("elasticsearch-*"))


def test_a_private_home_stays_private_and_starts_empty_when_made_again(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    folder = place(home / "server" / "node")
    (folder / "data").mkdir()
    assert can_reach(folder)
    assert home.stat().st_mode & 0o777 == 0o700
    assert place(home / "server" / "node") == folder != place(tmp_path / "other" / "node")
    shutil.rmtree(home)
    assert not (place(home / "server" / "node") / "data").exists()


def test_the_cause_is_picked_from_the_log():
    log = (
        "[INFO ][o.e.n.Node] starting\n[ERROR][o.e.b.Elasticsearch] fatal exception while booting\n"
        "java.lang.IllegalStateException: failed to obtain node locks\n\tat Node.run(Node.java:1)\n"
        "ERROR: Elasticsearch did not exit normally - check the logs at elsewhere.log\n"
    )
    assert failure_cause(log) == "java.lang.IllegalStateException: failed to obtain node locks"
