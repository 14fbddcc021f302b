"""On a large generated shop: ingest beside version 0.2.0, and what facets and suggestions cost beside a search."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import orjson

from benchmarks.common import (
    CHECKOUT,
    empty_vector_cache,
    local_stack,
    parser,
    print_table,
    seconds,
    unpack_release,
)
from benchmarks.generated import titles
from benchmarks.meilisearch import meilisearch
from esstack import Request
from esstack.data.catalogue import Selection
from esstack.data.esci import read_esci
from esstack.ranking.storefront.page import PageRequest

INDEX, FACETS = "storefront", ("brand", "category", "price")
LONGEST_PREFIX, WARM_UP = 25, 1000


def write_shop(esci, path, size):
    draw = random.Random(0)
    with path.open("wb") as file:
        for number, (title, brand) in enumerate(titles(esci, size)):
            category = " > ".join(
                f"{level} {draw.randrange(8)}" for level in ("Department", "Aisle", "Shelf")
            )
            row = {"id": f"G{number}", "title": title, "brand": brand, "category": category}
            file.write(orjson.dumps(row | {"price": round(draw.lognormvariate(3, 1), 2)}) + b"\n")


def settle(stack):
    while stack.client.indices.stats()["_all"]["total"]["merges"]["current"]:
        time.sleep(1)


def ingest(stack, shop, scratch):
    times = {}
    for version, source, name in (("0.2.0", unpack_release(scratch), "released"), ("now", CHECKOUT, INDEX)):

        def load(file, source=source, name=name):
            command = [sys.executable, "-m", "esstack", "ingest", file, "--index", name, "--force"]
            subprocess.run(
                command, check=True, capture_output=True, env=os.environ | {"PYTHONPATH": str(source)}
            )

        for build in {build.record.name for build in stack.builds()} & {"released", INDEX}:
            stack.drop(build)
        load("sample")  # Compiles the model, which happens once per machine.
        stack.drop(name)
        empty_vector_cache(stack)
        times[version] = seconds(load, shop)
        settle(stack)
    rows = [[version, f"{taken:.0f}", f"{taken / times['0.2.0']:.2f}"] for version, taken in times.items()]
    print_table("Ingest", [["", "Seconds", "Ratio"], *rows])


def calls(stack, peer, texts):
    builder, draw = stack.builder(INDEX), random.Random(0)
    storefront, suggest = builder.storefront, builder.suggester.suggest
    prefixes = {text: text[: draw.randint(1, min(len(text), LONGEST_PREFIX))] for text in texts}

    def page(text, facets=(), **request):
        return storefront.page(
            storefront.rank_for_shoppers(Request(text, **request)), PageRequest(facets=facets)
        )

    actions = {
        "A search": page,
        "With three facets": partial(page, facets=FACETS),
        "With three facets and a filter": partial(page, facets=FACETS, filters=("price<50",)),
        "No query, with three facets": lambda text: page("", FACETS, filters=(f"price>{len(text)}",)),
        "Suggestions": lambda text: suggest(Request(prefixes[text])),
        "Meilisearch: a search": partial(peer.search, INDEX),
        "Meilisearch: with three facets": partial(peer.search, INDEX, facets=FACETS),
    }
    others = {text[:length] for text in texts for length in range(1, LONGEST_PREFIX)} - set(prefixes.values())
    for prefix in draw.sample(sorted(others), min(WARM_UP, len(others))):
        suggest(Request(prefix))
    for _ in range(2):  # The first round warms the servers up.
        stack.client.indices.clear_cache(index=builder.index.target, request=True)
        turns = [
            {title: seconds(actions[title], text) for title in draw.sample(list(actions), len(actions))}
            for text in texts
        ]
    medians = {title: 1000 * statistics.median(turn[title] for turn in turns) for title in actions}
    rows = [[title, f"{ms:.1f}", f"{ms / medians['A search']:.2f}"] for title, ms in medians.items()]
    print_table("The storefront's calls", [["", "Median ms", "Ratio"], *rows])


def main():
    options = parser(__doc__)
    options.add_argument("--meilisearch", default="meilisearch", help="the program; conda-forge has it")
    options.add_argument("--size", type=int, default=120_000)
    options.add_argument(
        "--loaded", action="store_true", help="skip the ingest, and use the last run's index"
    )
    arguments = options.parse_args()
    esci = arguments.data / "esci"
    with local_stack(device="cpu") as stack, tempfile.TemporaryDirectory() as scratch:
        if not arguments.loaded:
            write_shop(esci, shop := Path(scratch) / "shop.jsonl", arguments.size)
            ingest(stack, shop, Path(scratch))
        with meilisearch(arguments.meilisearch) as peer:
            peer.load(INDEX, stack.pipeline(INDEX).index.products(), FACETS)
            calls(stack, peer, [query.text for query in read_esci(esci, Selection()).judgments.queries])


if __name__ == "__main__":
    main()
