"""The service: what HTTP adds, throughput beside sentence-transformers behind FastAPI, overload and memory."""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode

import psutil

from benchmarks.common import absolute, local_stack, parser, print_table, seconds
from esstack import Request
from esstack.models.text import model_text
from esstack.ranking.storefront.page import PageRequest

# Depth and tokens: a usual setting, and the peer's best on ESCI. Neither reaches esstack's nDCG@10.
PEER_SETTINGS = ((30, 48), (40, 48))


@contextmanager
def started(*command):
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
    try:
        port = next(int(m[1]) for line in process.stderr if (m := re.search(r"http://127.0.0.1:(\d+)", line)))
        yield port, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def message(path, body=None):
    content = json.dumps(body).encode() if body else b""
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


def load(port, messages, clients, count, pause_after_refusal=0.0):
    """Each request's (status, seconds), and the requests a second. Raw sockets keep the client's own cost small."""
    work, outcomes = islice(cycle(messages), count), []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in work:
            sent = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            status = "200, fell back" if b'"fallbacks":{"' in body else int(head[9:12])
            outcomes.append((status, time.perf_counter() - sent))
            await asyncio.sleep(pause_after_refusal * (outcomes[-1][0] == 503))
        writer.close()

    async def everyone():
        await asyncio.gather(*(client() for _ in range(clients)))

    elapsed = seconds(asyncio.run, everyone())
    return outcomes, sum(status == 200 for status, _ in outcomes) / elapsed


def overhead(stack, port, texts, searches):
    service = stack.service(index="esci")

    def direct(text):
        service.search(Request(text), PageRequest(0, 10))

    turns = [
        (
            seconds(lambda t=text: stack.pipeline("esci").search(Request(t))),
            seconds(direct, text),
            load(port, [request], 1, 1)[0][0][1],
        )
        for text, request in zip(texts, searches, strict=True)
    ]
    service.close()
    ranked, paged, served = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
    rows = [
        ["`Stack.search`", f"{ranked:.1f}"],
        ["With the total, in Python", f"{paged:.1f}"],
        ["The same over HTTP", f"{served:.1f}"],
    ]
    print_table("A reranked query", [["", "Median ms"], *rows])
    print(
        f"HTTP adds {served / paged - 1:.1%}; with the total, {served / ranked - 1:.1%} over `Stack.search`."
    )


def overload(port, process, texts, searches, capacity):
    outcomes, _ = load(port, searches, 10 * capacity, 3000, pause_after_refusal=0.5)
    rows = [
        [
            status,
            count,
            *(
                f"{1000 * q:.0f}"
                for q in statistics.quantiles([t for s, t in outcomes if s == status], n=20)[9::9]
            ),
        ]
        for status, count in Counter(status for status, _ in outcomes).items()
    ]
    print_table(
        f"{10 * capacity} clients, ten times the {capacity} places",
        [["Status", "Replies", "p50 ms", "p95 ms"], *rows],
    )
    # One in ten is reranked, which keeps this to a few minutes.
    mixed = [
        message("/search?" + urlencode({"q": f"{text} {n}"} | ({"stage": "hybrid"} if n % 10 else {})))
        for n, text in enumerate(islice(cycle(texts), 10_000))
    ]
    memory, statuses = [], Counter()
    for start in range(0, len(mixed), 2000):
        statuses.update(status for status, _ in load(port, mixed[start : start + 2000], 8, 2000)[0])
        memory.append(f"{process.memory_info().rss / 2**20:.0f}")
    print(
        f"\nMiB after each 2,000 of 10,000 distinct queries: {', '.join(memory)}. Statuses: {dict(statuses)}"
    )


def peer_rates(stack, python, texts):
    heads = [stack.search(text, index="esci", top=max(PEER_SETTINGS)[0], stage="hybrid") for text in texts]
    worker, rates = Path(__file__).with_name("peer_worker.py"), {}
    with started(python, "-P", worker, "openvino", stack.settings.home / "peers", "http") as (port, _):
        for depth, tokens in PEER_SETTINGS:
            jobs = [
                message(
                    "/",
                    {
                        "query": text,
                        "texts": [model_text(h.product)[:600] for h in head[:depth]],
                        "tokens": tokens,
                    },
                )
                for text, head in zip(texts, heads, strict=True)
                if head
            ]
            load(port, jobs, 1, 10)
            name = f"sentence-transformers, OpenVINO int8, {depth} x {tokens}, reranking only"
            rates[name] = [load(port, jobs, clients, 80)[1] for clients in (1, 8)]
    return rates


def main():
    options = parser(__doc__)
    options.add_argument("--peers", type=absolute, help="the Python that has benchmarks/peers.txt")
    arguments = options.parse_args()
    with local_stack(device="cpu") as stack:
        stack.ingest(arguments.data / "esci", index="esci")
        texts = [query.text for query in stack.judgments("esci").queries]
        searches = [message("/search?" + urlencode({"q": text})) for text in texts]
        with started(sys.executable, "-m", "esstack", "serve", "--index", "esci", "--port", 0) as (
            port,
            process,
        ):
            load(port, searches, 4, len(searches))
            overhead(stack, port, texts, searches)
            rates = {
                "esstack `/search`, retrieval included": [load(port, searches, n, 200)[1] for n in (1, 8)]
            }
            overload(port, process, texts, searches, stack.settings.max_requests)
        if arguments.peers:
            rates |= peer_rates(stack, arguments.peers, texts)
        rows = [[name, *(f"{rate:.1f}" for rate in pair)] for name, pair in rates.items()]
        print_table("Requests a second", [["", "1 client", "8 clients"], *rows])


if __name__ == "__main__":
    main()
