"""Reranking quality beside time: esstack, the reference stack and the peers, in one run."""

import random
import statistics
import sys
import time
from dataclasses import replace

from benchmarks.common import absolute, local_stack, median_ms, parser, print_table, seconds
from benchmarks.peak import int8_peak
from benchmarks.peers import start_peers
from esstack import Request, Stack, Step
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.score import score_run
from esstack.models.text import model_text

TIMED_QUERIES = 15
PEER_TOKENS, PEER_DEPTHS = (24, 32, 40, 48, 64), (10, 15, 20, 30, 40, 50)
TOLERANCE = 0.003
# The int8 products of MiniLM-L6 that esstack runs for each token: five layers; the sixth reads one token.
OPERATIONS_PER_TOKEN = 2 * 5 * (4 * 384 * 384 + 2 * 384 * 1536)
REST_SECONDS = 0.05  # A peer's threads spin for a while after its answer, and would slow whoever is next.


class Contest:
    """One data set: its judged queries, with esstack's fused candidates for every side to rerank."""

    def __init__(self, stack, name, limit):
        self.name, self.stack, self.pipeline = name, stack, stack.pipeline(name)
        judgments = stack.judgments(name)
        self.queries = [query for query in judgments.queries if query.grades][:limit]
        self.judgments = replace(judgments, queries=self.queries)
        self.timed = random.Random(42).sample(self.queries, min(TIMED_QUERIES, len(self.queries)))
        self.candidates = {query.id: candidates(self.pipeline, query) for query in self.queries}
        self.rescorer, self.reranker = self.pipeline.rerankers

    def ndcg(self, run):
        judged = replace(self.judgments, queries=[query for query in self.queries if query.id in run])
        return score_run(judged, run, choose_gains(self.judgments)).metrics["ndcg@10"]

    def texts(self, query, depth):
        return [model_text(product) for product in self.candidates[query.id].head(depth)]

    def our_ms(self, query):
        """Rescoring, condensing, the model and the blend. Like the others, it is handed the candidates' text."""
        requests, rankings = [Request(query.text)], [self.candidates[query.id]]
        return 1000 * seconds(
            lambda: self.reranker.rerank(requests, self.rescorer.rerank(requests, rankings))
        )

    def in_turn(self, *sides):
        """Median ms of each side. They take turns, so that a drift of the machine hits all alike."""
        times = [[] for _ in sides]
        for query in self.timed * 3:
            for side, own in zip(sides, times, strict=True):
                time.sleep(REST_SECONDS)
                own.append(side(query))
        return [statistics.median(own[len(self.timed) :]) for own in times]

    def peer_side(self, peer, tokens, depth):
        return lambda query: peer.rerank(query.text, self.texts(query, depth), tokens)[1]

    def peer_quality(self, peer):
        """nDCG@10 by (tokens, depth): of the model alone, and with esstack's blend lent to it."""
        alone, lent = {}, {}
        for tokens in PEER_TOKENS:
            logits = {
                q.id: peer.rerank(q.text, self.texts(q, max(PEER_DEPTHS)), tokens)[0] for q in self.queries
            }
            for depth in PEER_DEPTHS:
                for grid, blend in (
                    (alone, replace(self.reranker.interpolation, model_share=1)),
                    (lent, self.reranker.interpolation),
                ):
                    steps = {
                        id: blend.scores(
                            ranking.request, ranking, dict(zip(ranking.ids, logits[id][:depth], strict=False))
                        )
                        for id, ranking in self.candidates.items()
                    }
                    grid[tokens, depth] = self.ndcg({id: Step.by_score("", s).ids for id, s in steps.items()})
        return {"": alone, ", given esstack's blend": lent}


def candidates(pipeline, query):
    return pipeline.with_products(pipeline.run([Request(query.text)], "hybrid"), max(PEER_DEPTHS))[0]


def same_work(contest, peers, peak):
    """Returns the peers, fastest first."""
    tokens, depth = contest.reranker.truncation.tokens, contest.reranker.depth
    model = contest.stack.models.cross_encoder(contest.reranker.model_name)
    ours, *theirs = contest.in_turn(
        lambda query: 1000 * seconds(model.logits, query.text, contest.texts(query, depth), tokens),
        *(contest.peer_side(peer, tokens, depth) for peer in peers),
    )
    rows = [[peer.title, f"{ms:.1f}", f"{ms / ours:.1f}x"] for peer, ms in zip(peers, theirs, strict=True)]
    print_table(
        f"{contest.name}: the same weights and tokens ({depth} pairs of {tokens} tokens)",
        [["Runtime", "ms", "esstack's lead"], [f"esstack, {model.info.runtime}", f"{ours:.1f}", ""], *rows],
    )
    rate = OPERATIONS_PER_TOKEN * tokens * depth / (ours / 1000)
    print(
        f"esstack does {rate / 1e9:.0f} int8 GOP/s: {rate / peak:.0%} of the measured peak of {peak / 1e9:.0f}."
    )
    return [peer for _, peer in sorted(zip(theirs, peers, strict=True), key=lambda pair: pair[0])]


def reference_row(contest, data, full_quality):
    """Timed as published: sentence-transformers in fp32 on the top 50 of the reference's own retrieval."""
    from sentence_transformers import CrossEncoder

    stack = Stack(preset="reference")
    stack.ingest(data / contest.name, index=f"{contest.name}.reference")
    pipeline = stack.pipeline(f"{contest.name}.reference")
    model = CrossEncoder(stack.settings.reranker, device="cpu")
    heads = {query.id: candidates(pipeline, query).head(50) for query in contest.timed}
    run = {}

    def rerank(query):
        pairs = [(query.text, model_text(product, "reference")) for product in heads[query.id]]
        scores = model.predict(pairs, batch_size=64, show_progress_bar=False).tolist()
        run[query.id] = Step.by_score("", dict(zip((p.id for p in heads[query.id]), scores, strict=True))).ids

    milliseconds = median_ms(rerank, contest.timed)
    whole = ""
    if full_quality:  # In fp32 this would take half an hour, so the preset runs the same model in int8.
        whole = f"{stack.evaluate(index=f'{contest.name}.reference')['cross_encoder'].metrics['ndcg@10']:.3f}"
    return whole, contest.ndcg(run), milliseconds


def at_equal_quality(contest, peer, reference):
    run = {q.id: contest.pipeline.run([Request(q.text)])[0].ids for q in contest.queries}
    quality, on_timed = contest.ndcg(run), contest.ndcg({query.id: run[query.id] for query in contest.timed})
    rivals = []
    for variant, grid in contest.peer_quality(peer).items():
        near = [setting for setting, ndcg in grid.items() if ndcg >= quality - TOLERANCE]
        tokens, depth = min(near, key=lambda s: s[0] * s[1]) if near else max(grid, key=grid.get)
        verdict = "fastest within 0.003" if near else "best; none within 0.003"
        rivals.append(
            (f"{peer.title}{variant}", f"{depth} x {tokens}, {verdict}", tokens, depth, grid[tokens, depth])
        )
    ours, *theirs = contest.in_turn(
        contest.our_ms, *(contest.peer_side(peer, *rival[2:4]) for rival in rivals)
    )
    setting = f"{contest.reranker.depth} x {contest.reranker.truncation.tokens}, default"
    rows = [["esstack", setting, f"{quality:.3f}", f"{on_timed:.3f}", f"{ours:.1f}", ""]]
    for (title, setting, _, _, ndcg), ms in zip(rivals, theirs, strict=True):
        rows.append([title, setting, f"{ndcg:.3f}", "", f"{ms:.1f}", f"{ms / ours:.1f}x"])
    if reference:
        whole, sampled, ms = reference
        rows.append(
            ["Reference stack", "50 x 512, L12", whole, f"{sampled:.3f}", f"{ms:,.0f}", f"{ms / ours:.0f}x"]
        )
    header = ["Reranker", "Depth x tokens", "nDCG@10", "on the timed 15", "ms", "esstack's lead"]
    print_table(f"{contest.name}: quality beside time ({len(contest.queries)} queries)", [header, *rows], 2)


def main():
    options = parser(__doc__)
    options.add_argument(
        "--peers", type=absolute, default=sys.executable, help="the Python that has benchmarks/peers.txt"
    )
    options.add_argument("--sets", nargs="+", default=["esci", "wands"])
    options.add_argument("--queries", type=int, help="use only the first so many")
    options.add_argument("--reference", choices=["full", "timed", "none"], default="timed")
    arguments = options.parse_args()
    with local_stack(device="cpu") as stack:
        for name in arguments.sets:
            stack.ingest(arguments.data / name, index=name)
        contests = [Contest(stack, name, arguments.queries) for name in arguments.sets]
        first, peak = contests[0], int8_peak()
        calibration = [f"{query.text} {text}" for query in first.queries for text in first.texts(query, 3)]
        peers = start_peers(arguments.peers, stack.settings.home / "peers", calibration)
        for contest in contests:
            fastest = same_work(contest, peers, peak)[0]
            full = arguments.reference == "full"
            reference = (
                reference_row(contest, arguments.data, full) if arguments.reference != "none" else None
            )
            at_equal_quality(contest, fastest, reference)
        for peer in peers:
            peer.close()


if __name__ == "__main__":
    main()
