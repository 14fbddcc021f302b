"""Learning from simulated clicks and visits, over real catalogues and judgments.

python -m benchmarks.clicks [--only clicks|personal|reading] [--sets esci wands] [--seeds 3]
"""

import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.common import local_stack, parser, print_table, seconds
from esstack.core import Request
from esstack.data.click_files import read_clicks
from esstack.data.tables.table import Dialect
from esstack.evaluation.cross_validation import splits
from esstack.evaluation.eval_set import EvalSet, Protocol
from esstack.evaluation.statistics import Estimate
from esstack.ranking.learned.columns import matrix
from esstack.ranking.learned.features import PRIOR
from esstack.training.clicks.learning import CORRECTIONS, learn
from esstack.training.clicks.position_bias import estimate_bias
from tests.support import shoppers

FOLDS, SEARCHES, SWAP_RATE, VISITS = 3, 50_000, 0.3, 3000
BIAS_HEADER = ["Set", "Log", "Searches", "Largest error, by seed"]
LEARNING_HEADER = [
    "Set",
    "Logger",
    "Correction",
    "nDCG@10",
    "Over the stack",
    "Over raw",
    "Seeds won",
    "Seconds",
]
PERSONAL_HEADER = ["Set", "Stray", "Seed", "Without", "With", "Change", "Adopted", "Adds", "Seconds"]


class Prepared:
    """Each query's features, and each logging ranker's order, by the query's text."""

    def __init__(self, stack, index):
        before, features = stack.builder(index).learning_point()
        eval_set = EvalSet(before.index, stack.judgments(index), Protocol())
        self.query_ids, self.scorer, self.candidates, self.gains = {}, eval_set.scorer, {}, {}
        self.orders = {"bm25": {}, "stack": {}}
        best = max(gain for gains in eval_set.scorer.gains.values() for gain in gains.values())
        for id, request in eval_set.requests.items():
            text, (ranking,) = " ".join(request.text.lower().split()), before.run([request])
            self.query_ids[text], self.candidates[text] = id, features.of(ranking)
            self.gains[text] = {product: gain / best for product, gain in eval_set.scorer.gains[id].items()}
            self.orders["bm25"][text], self.orders["stack"][text] = ranking.step("bm25").ids, ranking.ids

    def ndcg(self, orders):
        return self.scorer.values("ndcg@10", {self.query_ids[text]: ids for text, ids in orders.items()})


def with_interval(values):
    estimate = Estimate.of(values)
    return "{:+.4f} ({:+.4f} to {:+.4f})".format(estimate.mean, *estimate.interval())


def worst_error(bias, power=1, fold=1, **_):
    found = bias.propensity(np.arange(1, shoppers.PAGE + 1)) if bias else np.nan
    return np.abs(found / shoppers.propensity(power, fold) - 1).max()


def bias_rows(name, data, seeds):
    """The largest error over positions 2 to 10, for each seed."""
    stack, bm25 = data.orders["stack"], data.orders["bm25"]
    for label, orders, count, options in (
        ("swaps", [stack], SEARCHES, {"swap_rate": SWAP_RATE}),
        ("two rankers", [stack, bm25], SEARCHES, {}),
        ("swaps, with a fold", [stack], SEARCHES, {"swap_rate": SWAP_RATE, "power": 0.5, "fold": 0.6}),
        ("two rankers, with a fold", [stack, bm25], SEARCHES, {"power": 0.5, "fold": 0.6}),
        ("one ranker, no swaps", [stack], SEARCHES // 5, {}),
    ):
        logs = (shoppers.as_clicks(shoppers.searches(orders, data.gains, count, s, **options)) for s in seeds)
        errors = [worst_error(estimate_bias(log), **options) for log in logs]
        yield [name, label, f"{count:,}", ", ".join("refused" if np.isnan(e) else f"{e:.1%}" for e in errors)]


def cross_validated(data, log, seed):
    """For each correction, every query's nDCG@10 by a model that saw none of its clicks, and seconds a model."""
    texts = list(data.candidates)
    fold_of = dict(zip(texts, np.argmax(splits(texts, FOLDS, seed), axis=0), strict=True))
    folds = np.array([fold_of[request.text] for request in log.requests])[log.query]
    candidates = {query: data.candidates[request.text] for query, request in enumerate(log.requests)}
    orders, spent = {correction: {} for correction in CORRECTIONS}, dict.fromkeys(CORRECTIONS, 0)
    for fold in range(FOLDS):
        learning, _ = log.only(folds != fold).split(0.8)
        bias = estimate_bias(learning)
        for correction in CORRECTIONS:
            started = time.perf_counter()
            booster, names, popularity = learn(learning, bias, candidates, correction, seed)
            spent[correction] += (time.perf_counter() - started) / FOLDS
            for text in (text for text in texts if fold_of[text] == fold and data.candidates[text][0]):
                ids, columns = data.candidates[text]
                columns = columns | popularity(Request(text), None, ids)
                scores = columns[PRIOR] + booster.predict(matrix(columns, names), num_threads=1)
                orders[correction][text] = [ids[at] for at in np.argsort(-scores, kind="stable")]
    return {correction: data.ndcg(run) for correction, run in orders.items()}, spent


def learning_rows(name, data, seeds):
    present = data.ndcg(data.orders["stack"])
    for logger, cascade in (("bm25", 0), ("stack", 0), ("bm25", 0.5)):
        options, runs = {"swap_rate": SWAP_RATE, "cascade": cascade}, []
        for seed in seeds:
            log = shoppers.as_clicks(
                shoppers.searches([data.orders[logger]], data.gains, SEARCHES, seed, **options)
            )
            runs.append(cross_validated(data, log, seed))
        scores = {c: np.mean([each[c] for each, _ in runs], axis=0) for c in CORRECTIONS}
        for c in CORRECTIONS:
            wins = sum(each[c].mean() > each["none"].mean() for each, _ in runs)
            against_raw = [with_interval(scores[c] - scores["none"]), f"{wins} of {len(runs)}"]
            yield [
                name, logger + ", cascade" * bool(cascade), c, f"{scores[c].mean():.4f}",
                with_interval(scores[c] - present), *(["", ""] if c == "none" else against_raw),
                f"{np.mean([spent[c] for _, spent in runs]):.1f}",
            ]  # fmt: skip


def personal_rows(stack, name, seeds, folder):
    interests = shoppers.interests_in(list(stack.pipeline(name).index.products()), stack.judgments(name))
    for stray, seed in [*product([0.2], seeds), (1.0, 0)]:  # At 1 a history tells nothing.
        log = shoppers.write_visits(folder / "visits.csv", interests, VISITS, seed, stray=stray)
        trained = stack.train("personal", index=name, out=folder / "out", log=log, seed=seed)
        test, facts = trained.log_test, trained.facts
        change = "{:+.3f} ({:+.3f} to {:+.3f})".format(test.difference, *test.interval)
        yield [
            name,
            stray,
            seed,
            f"{test.a:.3f}",
            f"{test.b:.3f}",
            change,
            trained.adopted,
            facts["a history adds"],
            trained.seconds,
        ]


def reading_rows(folder):
    orders = {f"query {q}": [f"p{q}-{p}" for p in range(10)] for q in range(5000)}
    for count in (10_000, 100_000):
        simulated = shoppers.searches([orders], {q: {} for q in orders}, count, 0, swap_rate=SWAP_RATE)
        path = shoppers.write_table(folder / "log.csv", simulated)

        def read(path=path):
            estimate_bias(read_clicks(path, Dialect(), None, ()))

        spent = seconds(read)
        tracemalloc.start()
        read()
        yield [f"{10 * count:,}", f"{spent:.1f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"]
        tracemalloc.stop()


def main():
    options = parser(__doc__)
    options.add_argument("--only", choices=["clicks", "personal", "reading"])
    options.add_argument("--sets", nargs="+", default=["esci", "wands"])
    options.add_argument("--seeds", type=int, default=3)
    arguments = options.parse_args()
    seeds = range(arguments.seeds)
    with local_stack() as stack, tempfile.TemporaryDirectory() as folder:
        for name in arguments.sets if arguments.only != "reading" else ():
            stack.ingest(arguments.data / name, index=name)
            if arguments.only != "personal":
                data = Prepared(stack, name)
                print_table("Position bias", [BIAS_HEADER, *bias_rows(name, data, seeds)], 2)
                print_table("Unseen queries", [LEARNING_HEADER, *learning_rows(name, data, seeds)], 3)
            if arguments.only != "clicks":
                print_table("Next click", [PERSONAL_HEADER, *personal_rows(stack, name, seeds, Path(folder))])
        if arguments.only in (None, "reading"):
            print_table("Reading and bias", [["Rows", "Seconds", "Peak MB"], *reading_rows(Path(folder))])


if __name__ == "__main__":
    main()
