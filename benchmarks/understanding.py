"""What the rewriters earn and cost: on real queries, on mistyped ones, and on made-up codes and prices."""

import random
import statistics
import string
from dataclasses import replace

import numpy as np

from benchmarks.common import local_stack, parser, print_table, seconds
from esstack import Request
from esstack.core import JudgedQuery, Judgments
from esstack.evaluation.eval_set import EvalSet, Protocol
from esstack.evaluation.report.tables import rewriter_table
from esstack.evaluation.running import run_of
from esstack.index.words.codes import CHUNK, is_code

EVERY_REWRITER = ["spelling", "constraints", "codes", "names", "negation"]


def mistyped(text, draw):
    """One letter of one word left out, added, changed or swapped."""
    words = text.split()
    long_enough = [at for at, word in enumerate(words) if len(word) > 3 and word.isalpha()]
    which = draw.choice(long_enough or range(len(words)))
    word = words[which]
    at = draw.randrange(len(word))
    letter, swap = draw.choice(string.ascii_lowercase.replace(word[at], "")), min(at, len(word) - 2)
    slips = [
        word[:at] + word[at + 1 :],
        word[:at] + letter + word[at:],
        word[:at] + letter + word[at + 1 :],
        word[:swap] + word[swap : swap + 2][::-1] + word[swap + 2 :],
    ]
    words[which] = draw.choice([slip for slip in slips if slip and slip != word])
    return " ".join(words)


def scores(pipeline, judgments):
    eval_set = EvalSet(pipeline.index, judgments, Protocol())
    values = eval_set.scorer.values("ndcg@10", run_of(pipeline, eval_set.requests))
    return dict(zip(eval_set.scorer.query_ids, values, strict=True))


def real_queries(stack, name):
    judgments, draw = stack.judgments(name), random.Random(0)
    pipelines = stack.pipeline(name, understand=[]), stack.pipeline(name)
    requests = [Request(query.text) for query in judgments.queries[:150]]
    pipelines[1].warm_up(Request("warm up"))
    times = [[1000 * seconds(pipeline.run, [request]) for pipeline in pipelines] for request in requests]
    slipped = replace(judgments, queries=[replace(q, text=mistyped(q.text, draw)) for q in judgments.queries])
    clean, typos = ([scores(pipeline, each) for pipeline in pipelines] for each in (judgments, slipped))
    negations = sorted((q.id for q in judgments.queries if "negations" in q.tags), key=int)
    groups = {
        "all": (clean, list(clean[0])),
        "negations": (clean, negations),
        "  the half developed on": (clean, negations[::2]),
        "  the other half": (clean, negations[1::2]),
        "the other queries": (clean, [id for id in clean[0] if id not in negations] * bool(negations)),
        "all, each with a typing error": (typos, list(clean[0])),
    }
    rows = [
        [label, len(ids), *(f"{np.mean([side[id] for id in ids]):.4f}" for side in sides)]
        for label, (sides, ids) in groups.items()
        if ids
    ]
    for label, average in (("median ms", statistics.median), ("mean ms", statistics.mean)):
        rows.append([label, len(times), *(f"{average(side):.1f}" for side in zip(*times, strict=True))])
    print_table(f"{name}: nDCG@10", [["", "Queries", "No rewriter", "Defaults"], *rows])
    rewriters(stack, name, judgments, "real queries")


def rewriters(stack, name, judgments, title):
    from esstack.evaluation.evaluate import evaluate

    results = evaluate(stack.pipeline(name, understand=EVERY_REWRITER), judgments)
    print_table(f"{name}: {title}", rewriter_table(results.summary()))


def made_up_codes(stack, name):
    """A product's id, or a model code that only its title has, as the query for that product."""
    products, owners = list(stack.pipeline(name).index.products()), {}
    for product in products:
        for code in filter(is_code, CHUNK.findall(product.title.lower())):
            owners.setdefault(code, set()).add(product.id)
    codes = sorted((code, *ids) for code, ids in owners.items() if len(ids) == 1)
    ids = sorted((product.id, product.id) for product in products)
    for title, pairs in (("model codes from titles", codes), ("ids", ids)):
        queries = [JudgedQuery(text, text, {id: 1}) for text, id in random.Random(0).sample(pairs, 100)]
        rewriters(stack, name, Judgments(queries), title)


def made_up_prices(stack):
    """The bundled sample's queries, each with a limit that half of its relevant products meet."""
    stack.ingest("sample", index="demo")
    prices = {p.id: p.attributes["price"] for p in stack.pipeline("demo").index.products()}
    judgments, queries = stack.judgments("demo"), []
    for query in judgments.queries:
        limit = int(statistics.median(prices[id] for id, grade in query.grades.items() if grade)) + 1
        grades = {id: grade * (prices[id] < limit) for id, grade in query.grades.items()}
        queries.append(replace(query, text=f"{query.text} under ${limit}", grades=grades))
    rewriters(stack, "demo", replace(judgments, queries=queries), "price limits")


def main():
    options = parser(__doc__)
    options.add_argument("sets", nargs="*", default=["esci", "wands", "beir/scifact", "beir/nfcorpus"])
    arguments = options.parse_args()
    with local_stack() as stack:
        for folder in arguments.sets:
            real_queries(
                stack, stack.ingest(arguments.data / folder, index=folder.removeprefix("beir/")).index
            )
        if "esci" in arguments.sets:
            made_up_codes(stack, "esci")
            made_up_prices(stack)


if __name__ == "__main__":
    main()
