"""`compare` beside ranx, and `tune` beside `evaluate`, as whole commands."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import absolute, local_stack, parser, print_table
from esstack.data.trec import write_qrels, write_run

QUERIES, HITS, JUDGED = 10_000, 100, 40
RANX = """
import json, sys
from ranx import Qrels, Run, compare
qrels, a, b = Qrels.from_file(sys.argv[1], kind="trec"), *(Run.from_file(path, kind="trec") for path in sys.argv[2:])
report = compare(qrels, [a, b], ["ndcg@10"], stat_test="student").to_dict()
scores = [report[name]["scores"]["ndcg@10"] for name in "ab"]
print(json.dumps({"difference": scores[1] - scores[0], "p_value": report["a"]["comparisons"]["b"]["ndcg@10"]}))
"""


def timed(*command):
    started = time.perf_counter()
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, json.loads(output)


def esstack(*arguments):
    return timed(sys.executable, "-m", "esstack", *arguments, "--json")


def compare_speed(peers, folder):
    random = np.random.default_rng(0)
    grades = random.integers(0, 4, (QUERIES, HITS))
    write_qrels(
        folder / "qrels",
        {str(q): {f"d{q}-{d}": g for d, g in enumerate(row[:JUDGED])} for q, row in enumerate(grades)},
    )
    for name, noise in (("a", 2), ("b", 1.97)):
        order = np.argsort(-(grades * (np.arange(HITS) < JUDGED) + random.normal(0, noise, grades.shape)))
        write_run(
            folder / name, {str(q): [f"d{q}-{d}" for d in row] for q, row in enumerate(order.tolist())}, name
        )
    ranx = peers, "-c", RANX, folder / "qrels", folder / "a", folder / "b"
    timed(*ranx)  # Fills numba's cache, as any but a user's first run finds it.
    sides = {
        "ranx": timed(*ranx),
        "esstack": esstack("compare", folder / "a", folder / "b", "--judgments", folder / "qrels"),
    }
    rows = [
        [
            name,
            f"{found['difference']:.6f}",
            f"{found['p_value']:.6f}",
            f"{seconds:.1f}",
            f"{sides['ranx'][0] / seconds:.1f}x",
        ]
        for name, (seconds, found) in sides.items()
    ]
    print_table(
        f"Comparing {QUERIES:,} simulated queries of {HITS} hits",
        [["", "Difference", "p", "Seconds", "Speed"], *rows],
    )


def tune_speed(stack, sources, folder):
    rows = [
        [
            "Set",
            "Defaults",
            "Cross-validated",
            "95% interval",
            "Verdict",
            "Trials",
            "Tune s",
            "Evaluate s",
            "Ratio",
        ]
    ]
    for source in sources:
        stack.ingest(source, index=source.name)
        once, _ = esstack("evaluate", "--index", source.name, "--out", folder / "results")
        seconds, tuned = esstack("tune", "--index", source.name, "--out", folder / "tuned")
        interval = "{:+.3f} to {:+.3f}".format(*tuned["interval"])
        times = f"{seconds:.0f}", f"{once:.0f}", f"{seconds / once:.1f}"
        rows.append(
            [
                source.name,
                f"{tuned['a']:.3f}",
                f"{tuned['b']:.3f}",
                interval,
                tuned["verdict"],
                tuned["trials"],
                *times,
            ]
        )
        print(source.name, "changes:", tuned["changes"], flush=True)
    print_table("Tuning", rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--peers", type=absolute, help="the Python that has benchmarks/peers.txt")
    options.add_argument("--sets", nargs="*", default=["wands", "esci", "beir/nfcorpus", "beir/scifact"])
    arguments = options.parse_args()
    with local_stack(device="cpu") as stack, tempfile.TemporaryDirectory() as scratch:
        if arguments.peers:
            compare_speed(arguments.peers, Path(scratch))
        tune_speed(stack, [arguments.data / name for name in arguments.sets], Path(scratch))
