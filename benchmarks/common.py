"""What the benchmarks share."""

import argparse
import io
import logging
import os
import platform
import re
import shutil
import statistics
import subprocess
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

from esstack import Stack
from esstack.core.frames import aligned
from esstack.index.local import LocalServer
from esstack.models.compiled.engines import usable_cores

# Never the user's own home or cluster, whose indices of the same names would be replaced.
HOME = Path(os.environ.get("BENCHMARK_HOME", ".venv/benchmark-home")).absolute()
CHECKOUT, RELEASE = Path(__file__).parents[1], "253b61e"


def absolute(path):
    return Path(path).absolute()


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=absolute, default="../shared/data", help="holds esci/, wands/, beir/")
    return parser


@contextmanager
def local_stack(**settings):
    logging.basicConfig(format="%(message)s")
    for name in [name for name in os.environ if name.startswith("ESSTACK_")]:
        del os.environ[name]
    os.environ["ESSTACK_HOME"] = str(HOME)
    HOME.mkdir(parents=True, exist_ok=True)
    os.chdir(HOME)  # Away from any esstack.toml.
    stack = Stack(**settings)
    print(f"Hardware: {processor()}, {usable_cores()} cores")
    with LocalServer(stack.settings.home, stack.settings.server_heap_mb).borrowed():
        yield stack


def empty_vector_cache(stack):
    shutil.rmtree(stack.settings.home / "vectors", ignore_errors=True)


def processor():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()


def seconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def median_ms(action, inputs):
    return 1000 * statistics.median(seconds(action, item) for item in inputs)


def print_table(title, rows, text_columns=1):
    print(f"\n{title}\n{aligned([[str(cell) for cell in row] for row in rows], text_columns)}", flush=True)


def unpack_release(folder):
    """The source of version 0.2.0, for `PYTHONPATH`."""
    archive = subprocess.run(
        ["git", "-C", CHECKOUT, "archive", RELEASE], check=True, capture_output=True
    ).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
