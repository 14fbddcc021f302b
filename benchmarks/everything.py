"""Times every command, endpoint and public function on a generated shop, and on one ten times its size.

The LLM is a stand-in that answers at once, so those rows show esstack's own share. Training of transformers
is held to a few steps.
"""

import csv
import json
import math
import os
import random
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import esstack
from benchmarks.common import empty_vector_cache, local_stack, median_ms, parser, print_table
from benchmarks.generated import generate
from esstack.data.catalogue import Selection
from esstack.data.esci import read_esci
from tests.support.llm_servers import obliging_ollama
from tests.support.service import serving

PRODUCTS_A_QUERY, SEARCHES_A_QUERY, SHOWN = 100, 100, 10
JUDGED = "--index shop --judgments labels.csv"
LLM = "--llm ollama:qwen3:4b"
# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""
COMMANDS = {
    "ingest": "ingest products.csv --index shop --force",
    "search": "search 'stainles steel bottle under $30' --index shop",
    "evaluate": f"evaluate {JUDGED} --out results",
    "evaluate --llm": f"evaluate {JUDGED} --out with-llm {LLM} --reranker none --set llm_cache=false",
    "score": "score results/qrels.txt results/runs/hybrid.trec",
    "compare": "compare results/runs/hybrid.trec results",
    "tune": f"tune {JUDGED} --out tuned",
    "sweep depth": f"sweep depth {JUDGED} --depths 10,30 --tokens 28",
    "sweep ann": "sweep ann --index shop --types int8_hnsw --m 16 --num-candidates 100",
    "export": f"export {JUDGED}",
    "sample-queries": "sample-queries clicks.csv --out sampled.csv",
    "judge": f"judge --index shop --queries queries.txt {LLM} --reranker none --top 3 --set llm_cache=false",
    "ask": f"ask 'Which bottle is steel?' --index shop {LLM}",
    "train ltr": f"train ltr {JUDGED}",
    "clicks": "clicks clicks.csv --index shop",
    "train clicks": "train clicks clicks.csv --index shop",
    "train personal": "train personal clicks.csv --index shop",
    "train reranker": f"train reranker {JUDGED} --folds 1 --steps 5",
    "train encoder": f"train encoder {JUDGED} --steps 5",
    "train distill": "train distill --index shop --generate 100 --steps 5",
    "train adapt": "train adapt --index shop --model reranker --generate 100 --steps 5",
    "update": "update prices.csv --index shop",
    "copy": "copy shop --index shop-copy",
    "delete": "delete --from gone.txt --index shop",
    "indices": "indices",
    "doctor": "doctor",
    "drop": "drop --index shop-copy",
}


def write_table(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_shop(esci, size):
    """A query is two words of a title, and a product is as relevant as it has of them."""
    draw = random.Random(size)
    products = list(read_esci(generate(esci, Path("generated"), size), Selection()).products())
    write_table(
        "products.csv",
        ["sku", "name", "brand", "price"],
        ([p.id, p.title, p.brand, draw.randrange(5, 99)] for p in products),
    )
    write_table("prices.csv", ["sku", "price"], ([p.id, 1] for p in products[::10]))
    Path("gone.txt").write_text("\n".join(p.id for p in products[::100]))
    having = defaultdict(set)
    for product in products:
        for word in filter(str.isalpha, product.title.lower().split()):
            having[word].add(product.id)
    grades = {}
    while len(grades) < size // PRODUCTS_A_QUERY:
        words = [
            word
            for word in draw.choice(products).title.lower().split()[2:4]
            if 20 < len(having[word]) < size / 20
        ]
        if len(words) == 2:
            both = having[words[0]] & having[words[1]]
            others = sorted(having[words[1]] - both)[:20]
            grades[" ".join(words)] = dict.fromkeys(sorted(both)[:20], 2) | dict.fromkeys(others, 0)
    write_table(
        "labels.csv",
        ["query", "id", "grade"],
        ([q, *pair] for q, own in grades.items() for pair in own.items()),
    )
    Path("queries.txt").write_text("\n".join(grades))
    impressions = []
    for number in range(len(grades) * SEARCHES_A_QUERY):
        query, visitor = draw.choice(list(grades)), number // 5
        shown = draw.sample(list(grades[query]), min(SHOWN, len(grades[query])))
        for position, id in enumerate(shown, 1):
            clicked = draw.random() < (0.1 + 0.4 * grades[query][id]) / position
            impressions.append(
                [1_700_000_000 + 60 * number, f"v{visitor}", query, id, position, int(clicked)]
            )
    write_table("clicks.csv", ["time", "visitor", "query", "id", "position", "clicks"], impressions)
    return list(grades)


def command(line):
    """Seconds and peak MiB of the whole process."""
    started = time.perf_counter()
    esstack = [sys.executable, "-m", "esstack", *shlex.split(line)]
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *esstack], capture_output=True, text=True)
    if done.returncode:
        print(f"esstack {line} failed:\n{done.stderr[-2000:]}", file=sys.stderr)
        return math.nan, math.nan
    return time.perf_counter() - started, int(done.stdout.split()[-1]) / 1024


def calls(stack, queries):
    """Median milliseconds. Python's other functions are the commands without their start-up."""
    queries, texts = queries[:30], [f"steel bottle number {number}" for number in range(30)]
    stack.search("warm up", index="shop")
    found = {
        "Stack.search": median_ms(lambda query: stack.search(query, index="shop"), queries),
        "esstack.score": median_ms(
            lambda _: esstack.score("results/qrels.txt", "results/runs/hybrid.trec"), range(3)
        ),
        "esstack.compare": median_ms(
            lambda _: esstack.compare("results/runs/hybrid.trec", "results"), range(3)
        ),
    }
    with serving(stack, "shop", Path()) as client:
        requests = {
            "GET /search": lambda q: client.get("/search", params={"q": q}),
            "  with facets, sorted": lambda q: client.get(
                "/search", params={"q": q, "facet": "brand", "sort": "price"}
            ),
            "GET /stages": lambda q: client.get("/stages", params={"q": q}),
            "POST /v1/rerank, 30 texts": lambda q: client.post(
                "/v1/rerank", json={"query": q, "documents": texts}
            ),
            "POST /grades": lambda q: client.post("/grades", json={"query": q, "id": "G1", "grade": 1}),
            "GET /healthz": lambda _: client.get("/healthz"),
            "GET /metrics": lambda _: client.get("/metrics"),
        }
        for name, send in requests.items():
            found[name] = median_ms(lambda query, send=send: send(query).raise_for_status(), queries)
    return found


def measure(stack, esci, size, names):
    folder = stack.settings.home / f"everything-{size}-{time.time_ns()}"
    folder.mkdir()
    os.chdir(folder)
    queries, figures = write_shop(esci, size), {}
    empty_vector_cache(stack)
    for name in names:
        figures[name] = command(COMMANDS[name])
        print(size, name, json.dumps([round(value, 1) for value in figures[name]]), file=sys.stderr)
    return figures, calls(stack, queries)


def main():
    options = parser(__doc__)
    options.add_argument("--products", type=int, default=5000, help="in the smaller shop")
    options.add_argument("--skip", nargs="*", default=[], choices=list(COMMANDS), metavar="COMMAND")
    arguments = options.parse_args()
    names = [name for name in COMMANDS if name not in arguments.skip]
    sizes = arguments.products, 10 * arguments.products
    with local_stack() as stack, obliging_ollama() as ollama:
        os.environ["OLLAMA_HOST"] = ollama.url
        stack.search("compile the models", index=stack.ingest("sample", index="demo").index)
        (small, few), (large, many) = (measure(stack, arguments.data / "esci", size, names) for size in sizes)
    header = [f"{size:,} products" for size in sizes]
    rows = [
        [
            n,
            f"{small[n][0]:.1f}",
            f"{large[n][0]:.1f}",
            f"{large[n][0] / small[n][0]:.1f}x",
            f"{small[n][1]:.0f}, {large[n][1]:.0f}",
        ]
        for n in names
    ]
    print_table("Commands, in seconds", [["", *header, "Ratio", "Peak MiB"], *rows])
    rows = [[name, f"{few[name]:.1f}", f"{many[name]:.1f}", f"{many[name] / few[name]:.1f}x"] for name in few]
    print_table("Calls, in milliseconds", [["", *header, "Ratio"], *rows])


if __name__ == "__main__":
    main()
