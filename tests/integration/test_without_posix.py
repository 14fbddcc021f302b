"""A stand-in for Windows: a Python that lacks the modules and functions which Windows lacks."""

import json
import os
import subprocess
import sys

import pytest

WITHOUT_POSIX = """
import os, signal, sys
import filelock, platformdirs  # They choose their code by the platform's name, which stays as it is.
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
for name in ("chown", "fork", "geteuid", "getuid", "killpg", "setsid"):
    delattr(os, name)
for name in ("SIGALRM", "SIGHUP", "SIGKILL", "SIGPIPE"):
    delattr(signal, name)
"""
COMMAND_LINE = "from esstack.cli import main; main()"
# torch and Ray are built for each platform, so this Linux's own would need POSIX.
IMPORT_ALL = """
import importlib, pkgutil, esstack
sys.modules.update(torch=None, ray=None)
for module in pkgutil.walk_packages(esstack.__path__, "esstack."):
    try:
        if module.name != "esstack.__main__":
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] not in ("torch", "ray"):
            print(module.name)
"""


def run(code, *arguments, environment=None):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_POSIX + code, *arguments],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
    )


def test_a_cluster_is_searched_by_its_url(cli, cluster_environment, demo):
    search = ("search", "steel water bottle", "--index", demo)
    expected = [hit["id"] for hit in cli.json(*search)["hits"]]
    done = run(COMMAND_LINE, *search, "--json", environment=cluster_environment)
    assert done.returncode == 0, done.stderr
    assert [hit["id"] for hit in json.loads(done.stdout)["hits"]] == expected != []


@pytest.mark.parametrize("command", ["server start", "search mug --index demo"])
def test_asking_for_the_local_server_gives_one_message(command, tmp_path):
    done = run(COMMAND_LINE, *command.split(), environment={"ESSTACK_HOME": str(tmp_path)})
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "Linux and macOS only" in message and "ESSTACK_URL" in message


def test_only_the_local_servers_launcher_needs_posix():
    done = run(IMPORT_ALL)
    assert done.returncode == 0, done.stderr
    assert {name.rpartition(".")[0] for name in done.stdout.split()} == {"esstack.index.local"}
