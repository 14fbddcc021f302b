"""Ingest beside the reference stack's embedding, retrieval beside its raw parts, and start-up."""

import random
import statistics
import subprocess
import sys

import orjson

from benchmarks.common import empty_vector_cache, local_stack, median_ms, parser, print_table, seconds
from esstack import Request
from esstack.core.settings import PRESETS
from esstack.models.text import model_text

REFERENCE_PRODUCTS = 512
INDEX = "ingest-benchmark"
IDS_ONLY = {"size": 100, "stored_fields": "_none_", "docvalue_fields": ["id"], "track_total_hits": False}


def command(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def ingest_speed(stack, source):
    from sentence_transformers import SentenceTransformer

    # Compiles the model, which happens once per machine.
    stack.ingest(source, index=INDEX, sample=1, allow_shrink=True)
    arguments = "-m", "esstack", "ingest", source, "--index", INDEX
    empty_vector_cache(stack)
    first = seconds(command, *arguments, "--force")
    unchanged = seconds(command, *arguments)
    rebuilt = seconds(command, *arguments, "--force")
    products = list(stack.pipeline(INDEX).index.products())
    texts = [
        model_text(product, "reference") for product in random.Random(42).sample(products, REFERENCE_PRODUCTS)
    ]
    model = SentenceTransformer(PRESETS["reference"]["encoder"], device="cpu")
    reference = len(texts) / seconds(lambda: model.encode(texts, batch_size=128, show_progress_bar=False))
    rates = {
        f"Reference stack, embedding only ({len(texts)} seeded products)": reference,
        "`esstack ingest`, whole command, empty vector cache": len(products) / first,
        "The same again, catalogue unchanged": len(products) / unchanged,
        "Rebuilt with `--force`, vectors from the cache": len(products) / rebuilt,
    }
    rows = [[name, f"{rate:,.0f}", f"{rate / reference:.1f}x"] for name, rate in rates.items()]
    print_table(f"Ingest of {len(products):,} products", [["", "Products a second", "Ratio"], *rows])
    print(f"Unchanged is {first / unchanged:.1f}x as fast as the first ingest.")


def retrieval_overhead(stack):
    pipeline = stack.pipeline(INDEX)
    members, header = pipeline.retrievers[:2], {"index": pipeline.index.target}
    requests = [Request(query.text) for query in stack.judgments(INDEX).queries]

    def body(request):
        parts = [part for m in members for part in (header, m.bodies([request], 100)[0] | IDS_ONLY)]
        return b"".join(orjson.dumps(part, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n" for part in parts)

    bodies = {request: body(request) for request in requests}

    def raw(request):
        members[1].encoder.encode([request.text])
        stack.client.msearch(searches=[bodies[request]])

    turns = [(seconds(raw, r), seconds(pipeline.run, [r], "hybrid")) for r in requests * 4][len(requests) :]
    floor, ours = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
    rows = [["Ready-made _msearch, and embedding the query", f"{floor:.1f}", ""]]
    print_table(
        "Hybrid retrieval", [["", "ms", "Ratio"], *rows, ["esstack", f"{ours:.1f}", f"{ours / floor:.2f}"]]
    )


def start_up():
    commands = {
        "import sentence_transformers": ("-c", "import sentence_transformers"),
        "esstack search": ("-m", "esstack", "search", "red coffee mug", "--index", INDEX),
        "esstack --help": ("-m", "esstack", "--help"),
    }
    times = {name: median_ms(lambda arguments: command(*arguments), [c] * 5) for name, c in commands.items()}
    slowest = times["import sentence_transformers"]
    rows = [[name, f"{ms:,.0f}", f"1/{slowest / ms:.1f}"] for name, ms in times.items()]
    print_table("Whole process", [["", "ms", "Share"], *rows])


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    with local_stack(device="cpu") as stack:
        ingest_speed(stack, data / "esci")
        retrieval_overhead(stack)
        start_up()
