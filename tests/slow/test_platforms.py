"""What the docs say of each platform, against the wheels that the package index really has."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent)
PINNED = ("--constraints", "constraints.txt")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not UV, reason="needs the uv that `make` installs")]


def resolve(platform, *options):
    wanted = ("pyproject.toml", "--extra", "serve", "--python-version", "3.11", "--only-binary", ":all:")
    return subprocess.run(
        [UV, "pip", "compile", *wanted, "--python-platform", platform, *options],
        cwd=CHECKOUT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_36", "aarch64-apple-darwin", "windows"])
def test_every_pinned_package_has_a_wheel(platform):
    done = resolve(platform, *PINNED)
    assert done.returncode == 0, done.stderr


def test_linux_on_arm_needs_to_build_only_pytrec_eval():
    done = resolve("aarch64-manylinux_2_36", *PINNED, "--no-binary", "pytrec-eval-terrier")
    assert done.returncode == 0, done.stderr


def test_an_intel_mac_is_not_given_a_torch_that_transformers_ignores():
    done = resolve("x86_64-apple-darwin")
    assert done.returncode and "torch>=2.6" in done.stderr
