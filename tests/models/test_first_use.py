"""Threads that make a process's first use of a runtime at the same moment."""

import importlib.util
import subprocess
import sys

import pytest

from esstack import Settings
from esstack.models.compiled.engines import ENGINES
from tests.support.tiny_models import compile_here, save_transformer

# Native code imports Python modules while it sets itself up. A pause in each such import lets every other
# thread catch up, as a busy machine does once in a while.
PROGRAM = """
import builtins, faulthandler, sys, time
from concurrent.futures import ThreadPoolExecutor
from esstack import Settings
from esstack.models.cross_encoder import CrossEncoder

name, home, runtime, use = sys.argv[1:]
settings = Settings.load(home=home, runtime=runtime, threads=2)
__import__(runtime)
plain_import, paused = builtins.__import__, set()

def slow_import(module, globals=None, locals=None, fromlist=(), level=0):
    if fromlist == [] and module not in paused:  # Only the C API passes a list.
        paused.add(module)
        time.sleep(0.2)
    return plain_import(module, globals, locals, fromlist, level)

def score(model, count=1):
    return len(model.logits("mug", ["a red mug of stoneware " * 9] * count, 28))

builtins.__import__ = slow_import
faulthandler.dump_traceback_later(60, exit=True)  # It needs no GIL.
with ThreadPoolExecutor(2) as callers:
    if use == "two batches":
        print(score(CrossEncoder(name, settings), 30))
    elif use == "two callers":
        print(sum(callers.map(score, [CrossEncoder(name, settings)] * 2)))
    else:
        print(sum(callers.map(lambda _: score(CrossEncoder(name, settings)), range(2))))
"""


@pytest.fixture(scope="module", params=[name for name in ENGINES if importlib.util.find_spec(name)])
def compiled(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-use")
    name = save_transformer(folder / "model", "BertForSequenceClassification", num_labels=1)
    compile_here(name, "cross_encoder", Settings.load(home=folder, runtime=request.param))
    return name, folder, request.param


@pytest.mark.parametrize(("use", "scores"), [("two batches", 30), ("two callers", 2), ("two models", 2)])
def test_threads_that_meet_in_a_first_call_do_not_hang(compiled, use, scores):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *compiled, use], capture_output=True, text=True)
    assert done.stdout.strip() == str(scores), done.stderr
