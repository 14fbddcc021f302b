"""What matches, and what is left of a query's score when it is typed another way. Beside Meilisearch."""

import random
import re
from collections import Counter
from dataclasses import replace
from functools import partial

from benchmarks.common import local_stack, parser, print_table
from benchmarks.meilisearch import MOST_HITS, meilisearch
from benchmarks.rewrites import CODE, REWRITES
from esstack.core import JudgedQuery, Judgments
from esstack.evaluation.gains import choose_gains, grades_in
from esstack.evaluation.match_quality import score_matches, summarise_matches
from esstack.evaluation.metrics import Scorer

TITLE_WORDS, TITLES = 6, 100


def ndcg(judgments, search):
    run = {query.id: search(query.text) for query in judgments.queries}
    return Scorer(judgments, choose_gains(judgments)).values("ndcg@10", run).mean()


def match_sets(stack, peer, name):
    judgments, results = stack.judgments(name), stack.evaluate(index=name)
    rows = [["esstack", results.stages[-1].metrics["ndcg@10"], results.matches]]
    for title, strategy in (("Meilisearch", "last"), ("Meilisearch, all words", "all")):
        search, scores = partial(peer.search, name, matchingStrategy=strategy), {}
        for query in (query for query in judgments.queries if query.id in results.matches):
            found = set(search(query.text, MOST_HITS))
            scores[query.id] = score_matches(found, len(found), query.grades, grades_in(judgments)[0])
        rows.append([title, ndcg(judgments, search), scores])
    table = [
        [title, f"{score:.3f}", *(f"{value:.3f}" for value in list(summarise_matches(scores).values())[1:])]
        for title, score, scores in rows
    ]
    print_table(f"{name}: match sets", [["", "nDCG@10", "Precision", "Recall", "Zero results"], *table])


def known_items(products):
    """A title's first words, or a code that only it has, as the query for that product."""
    starts = {
        p.id: " ".join(re.sub(r"[,()|]| - ", " ", p.title.lower()).split()[:TITLE_WORDS]) for p in products
    }
    codes = {p.id: "".join(CODE.findall(p.title.lower())[:1]) for p in products}
    # A code must still tell its product when it is cut.
    for texts, telling in ((starts, slice(None)), (codes, slice(-2))):
        uses = Counter(text[telling] for text in texts.values())
        queries = [
            JudgedQuery(id, text, {id: 1})
            for id, text in sorted(texts.items())
            if text and uses[text[telling]] == 1
        ]
        yield random.Random(0).sample(queries, len(queries))


def rewritten(queries, rewrite, most):
    """The queries that it applies to, as they were and as rewritten."""
    draw = random.Random(0)
    pairs = [(query, replace(query, text=text)) for query in queries if (text := rewrite(query.text, draw))]
    return [Judgments(list(side)) for side in zip(*pairs[:most], strict=True)]


def rewrites(stack, peer, name, products):
    pipeline, (titles, codes) = stack.pipeline(name), known_items(products)
    searches = (lambda text: [hit.id for hit in pipeline.search(text)]), partial(peer.search, name)
    real = [replace(query, text=query.text.lower()) for query in stack.judgments(name).queries]
    rows = []
    for kind, rewrite in REWRITES.items():
        for source, queries, most in (
            ("queries", real, None),
            ("titles", codes if "code" in kind else titles, TITLES),
        ):
            if sides := rewritten(queries, rewrite, most):
                scores = [[ndcg(side, search) for side in sides] for search in searches]
                cells = (
                    f"{value:.3f}" for clean, changed in scores for value in (clean, changed, changed / clean)
                )
                rows.append([kind, source, len(sides[0].queries), *cells])
    header = [
        "Rewrite",
        "Of",
        "Queries",
        "esstack clean",
        "rewritten",
        "kept",
        "Meilisearch clean",
        "rewritten",
        "kept",
    ]
    print_table(f"{name}: nDCG@10 under seeded rewrites", [header, *rows], 2)


def main():
    options = parser(__doc__)
    options.add_argument("--meilisearch", default="meilisearch", help="the program; conda-forge has it")
    options.add_argument("sets", nargs="*", default=["esci", "wands"])
    arguments = options.parse_args()
    with local_stack() as stack, meilisearch(arguments.meilisearch) as peer:
        for name in arguments.sets:
            stack.ingest(arguments.data / name, index=name)
            products = list(stack.pipeline(name).index.products())
            peer.load(name, products)
            match_sets(stack, peer, name)
            rewrites(stack, peer, name, products)


if __name__ == "__main__":
    main()
