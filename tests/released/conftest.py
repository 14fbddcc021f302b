"""Runs the released version, unpacked from git, against the test cluster and home."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

COMMIT = "253b61e"
HERE = Path(__file__).parent


class Release:
    def __init__(self, folder, environment):
        self.code, self.stored = folder / "code", folder / "stored"
        self.sample, self.shop = (f"t{uuid.uuid4().hex[:10]}" for _ in range(2))
        self._environment = environment

    def unpack(self):
        archive = self.code.with_suffix(".zip")
        try:
            command = ["git", "archive", "--output", archive, COMMIT]
            subprocess.run(command, cwd=HERE.parent.parent, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"git cannot give the released commit {COMMIT}. Use a clone with the full history.")
        shutil.unpack_archive(archive, self.code)

    def store(self, *arguments):
        self.stored.mkdir(exist_ok=True)
        self.python(HERE / "store_with_0_2_0.py", self.sample, self.shop, *arguments, folder=self.stored)

    def cli(self, *arguments):
        return self.python("-m", "esstack", *arguments)

    def python(self, *arguments, folder=None):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | self._environment | {"PYTHONPATH": str(self.code)}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def release(tmp_path_factory, cluster_environment):
    release = Release(tmp_path_factory.mktemp("released"), cluster_environment)
    release.unpack()
    return release


@pytest.fixture(scope="session")
def notes(release, stack):
    """Has the released version store one of everything, and gives what it read back."""
    release.store()
    yield json.loads((release.stored / "notes.json").read_text())
    stack.drop(release.sample)
    stack.drop(release.shop)
