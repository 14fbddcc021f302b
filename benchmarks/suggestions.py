"""What a suggestion costs beside a search, on the index `generated-N` that `benchmarks.scale` leaves."""

import random
import statistics

from benchmarks.common import local_stack, parser, print_table, seconds
from esstack import Request

LONGEST_PREFIX, WARM_UP = 25, 1000


def measure(stack, name):
    builder, draw = stack.builder(name), random.Random(0)
    suggest, search = builder.suggester.suggest, builder.pipeline.search
    texts = [query.text for query in stack.judgments(name).queries]
    timed = [text[: draw.randint(1, min(len(text), LONGEST_PREFIX))] for text in texts]
    others = {text[:length] for text in texts for length in range(1, LONGEST_PREFIX)}.difference(timed)
    for text in texts:
        search(text)
    for prefix in draw.sample(sorted(others), min(WARM_UP, len(others))):
        suggest(Request(prefix))
    stack.client.indices.clear_cache(index=builder.index.target, request=True)
    turns = [
        (
            seconds(search, text),
            seconds(suggest, Request(prefix)),
            seconds(suggest, Request(prefix)),
            seconds(suggest, Request(prefix, filters=("brand!=nike",))),
        )
        for text, prefix in zip(texts, timed, strict=True)
    ]
    medians = [1000 * statistics.median(times) for times in zip(*turns, strict=True)]
    titles = "A search", "Suggestions", "The same again", "With a filter"
    rows = [[title, f"{ms:.1f}", f"{ms / medians[0]:.0%}"] for title, ms in zip(titles, medians, strict=True)]
    print_table(name, [["", "Median ms", "Of a search"], *rows])


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--size", type=int, default=120_000)
    size = options.parse_args().size
    with local_stack(device="cpu") as stack:
        measure(stack, f"generated-{size}")
