"""Starts fresh processes that each do a first reranking on a busy machine, and counts those that hang."""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks.common import HOME, print_table, processor
from esstack.models.compiled.engines import usable_cores

COMPILING_SECONDS = 600

# faulthandler's watchdog needs no GIL, so it prints every thread's stack even in a deadlock.
FIRST_RERANKING = """
import faulthandler, sys
home, runtime, seconds = sys.argv[1:]
faulthandler.dump_traceback_later(float(seconds), exit=True)

from esstack import Settings
from esstack.core.settings.defaults import ENGLISH_MODELS
from esstack.models.model_cache import ModelCache

models = ModelCache(Settings(home=home, runtime=runtime, device="cpu"))
model = models.cross_encoder(ENGLISH_MODELS["reranker"])
model.logits("steel water bottle", [f"Insulated steel bottle {size} oz " * 6 for size in range(30)], 28)
print(model.info.runtime)
"""


def start(runtime, timeout):
    command = [sys.executable, "-c", FIRST_RERANKING, HOME, runtime, str(timeout)]
    return subprocess.run(command, capture_output=True, text=True)


@contextmanager
def busy_processes(count):
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=500)
    parser.add_argument("--load", type=int, default=2, help="busy processes to run beside them")
    parser.add_argument("--timeout", type=float, default=30, help="seconds after which a start has hung")
    parser.add_argument("--runtime", default="auto")
    options = parser.parse_args()

    compiled = start(options.runtime, COMPILING_SECONDS)
    if compiled.returncode:
        sys.exit(compiled.stderr)
    print(f"Hardware: {processor()}, {usable_cores()} cores; {compiled.stdout.strip()}")
    seconds, hung, failed = [], 0, 0
    with busy_processes(options.load):
        for number in range(1, options.starts + 1):
            started = time.perf_counter()
            done = start(options.runtime, options.timeout)
            seconds.append(time.perf_counter() - started)
            if done.returncode:
                timed_out = "Timeout (" in done.stderr
                hung, failed = hung + timed_out, failed + (not timed_out)
                print(f"\nStart {number}:\n{done.stderr}", file=sys.stderr, flush=True)
    print_table(
        f"First rerankings beside {options.load} busy processes",
        [
            ["Starts", "Hung", "Failed", "Median s"],
            [options.starts, hung, failed, f"{statistics.median(seconds):.2f}"],
        ],
        text_columns=0,
    )
    sys.exit(1 if hung or failed else 0)


if __name__ == "__main__":
    main()
