"""Per-query measures, computed by trec_eval's own code."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pytrec_eval

from esstack.data.trec import Run
from esstack.errors import UsageError
from esstack.evaluation.gains import Gains
from esstack.records import Judgments

DEFAULT_METRICS = ("ndcg@10", "mrr", "recall@100", "judged@10")
# Our name: trec_eval's measure over the whole list, and its measure with a cut-off.
FAMILIES = {
    "ndcg": ("ndcg", "ndcg_cut"),
    "map": ("map", "map_cut"),
    "recall": ("set_recall", "recall"),
    "precision": ("set_P", "P"),
    "p": ("set_P", "P"),
    "success": ("", "success"),
    "mrr": ("recip_rank", "recip_rank"),
    "rprec": ("Rprec", ""),
    "judged": ("", "judged"),
}
WITH_CUT_OFF = re.compile(r"(ndcg_cut|map_cut|recall|P|success|relative_P)[._]([1-9]\d{0,5})")
# Interpolated precision is left out: trec_eval's versions round it differently.
PLAIN = {
    "G", "Rndcg", "Rprec", "binG", "bpref", "infAP", "ndcg_rel", "recip_rank", "set_F", "set_P",
    "set_map", "set_recall", "set_relative_P", "utility", "gm_map", "gm_bpref", "num_q", "num_ret", "num_rel",
    "num_rel_ret", "num_nonrel_judged_ret",
}  # fmt: skip
GRADED = {"ndcg", "ndcg_cut", "ndcg_rel", "Rndcg", "G"}
MAX_WHOLE_GAIN = 10_000  # trec_eval counts in an array as long as the largest gain.

Scores = dict[str, dict[str, float]]
"""By metric, then by query id."""


@dataclass(frozen=True)
class Measure:
    name: str
    trec_name: str
    cut_off: int | None = None

    @classmethod
    def parse(cls, name: str) -> "Measure":
        """`ndcg@10` and the like, or one of trec_eval's names such as `P_10` and `bpref`."""
        ours = re.fullmatch(r"([a-z]+)(?:@([1-9]\d{0,5}))?", name.lower())
        if ours and ours[1] in FAMILIES and (trec_name := FAMILIES[ours[1]][bool(ours[2])]):
            return cls(name.lower(), trec_name, int(ours[2]) if ours[2] else None)
        if theirs := WITH_CUT_OFF.fullmatch(name):
            return cls(name, theirs[1], int(theirs[2]))
        if name in PLAIN:
            return cls(name, name)
        raise UsageError(
            f"Unknown metric '{name}'. Use ndcg, map, mrr, recall or precision, with or without @K; "
            "success@K; judged@K; or a trec_eval name such as bpref."
        )

    def mean(self, values: Sequence[float]) -> float:
        """As trec_eval sums up: counts are added, and `gm_` measures are held as logarithms."""
        if self.trec_name.startswith("num_"):
            return math.fsum(values)
        mean = math.fsum(values) / len(values)
        return math.exp(mean) if self.trec_name.startswith("gm_") else mean


class Scorer:
    """Scores runs over every judged query: one that a run lacks scores 0, and never drops out."""

    def __init__(self, judgments: Judgments, gains: Gains, metrics: Sequence[str] = DEFAULT_METRICS) -> None:
        self.measures = list({m.name: m for m in map(Measure.parse, metrics)}.values())
        # trec_eval takes whole gains only. nDCG does not depend on their scale.
        scale = _whole_number_scale(list(gains.by_grade.values()))
        self._qrels = {
            query.id: {
                id: round(gains.by_grade[g] * scale) if g >= 0 else -1 for id, g in query.grades.items()
            }
            for query in judgments.queries
            if any(grade >= 0 for grade in query.grades.values())
        }
        self._relevance = {
            query.id: {
                id: int(g >= gains.lowest_relevant) if g >= 0 else -1 for id, g in query.grades.items()
            }
            for query in judgments.queries
            if query.id in self._qrels
        }
        self.query_ids = list(self._qrels)

    def per_query(self, run: Run) -> Scores:
        return {measure.name: self._measure(measure, run) for measure in self.measures}

    def means(self, scores: Scores) -> dict[str, float]:
        return {measure.name: measure.mean(list(scores[measure.name].values())) for measure in self.measures}

    def _measure(self, measure: Measure, run: Run) -> dict[str, float]:
        heads = {query: run.get(query, ())[: measure.cut_off] for query in self._qrels}
        if measure.trec_name == "judged":
            return {query: _judged_share(ids, self._qrels[query]) for query, ids in heads.items()}
        asked = key = measure.trec_name
        if measure.cut_off and key != "recip_rank":
            asked, key = f"{key}.{measure.cut_off}", f"{key}_{measure.cut_off}"
        qrels = self._qrels if measure.trec_name in GRADED else self._relevance
        # Made-up falling scores, or trec_eval would reorder ties.
        ranked = {
            query: dict(zip(ids, range(len(ids), 0, -1), strict=True)) for query, ids in heads.items() if ids
        }
        found = pytrec_eval.RelevanceEvaluator(qrels, {asked}).evaluate(ranked)
        return {
            query: found[query][key] if query in found else self._when_empty(key, query) for query in heads
        }

    def _when_empty(self, key: str, query: str) -> float:
        if key == "num_rel":
            return sum(relevant > 0 for relevant in self._relevance[query].values())
        return math.log(1e-5) if key.startswith("gm_") else float(key == "num_q")


def _judged_share(ids: Sequence[str], gains: Mapping[str, int]) -> float:
    return sum(gains.get(id, -1) >= 0 for id in ids) / len(ids) if ids else 0.0


def _whole_number_scale(gains: Sequence[float]) -> float:
    largest = max(gains)
    exact = (s for s in (1, 10, 100, 1000) if all(math.isclose(g * s, round(g * s)) for g in gains))
    return min(next(exact, math.inf), MAX_WHOLE_GAIN / largest)
