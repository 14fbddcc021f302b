"""Per-query measures, computed by trec_eval's own code."""

import copy
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytrec_eval
from numpy.typing import NDArray

from esstack.core import Judgments, Run
from esstack.core.errors import UsageError
from esstack.data.labels import model_labels
from esstack.evaluation.gains import Gains

MAIN_METRIC = "ndcg@10"
UNJUDGED = "Unjudged"
DEFAULT_METRICS = (MAIN_METRIC, "mrr", "recall@100", "judged@10")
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
# Left out: interpolated precision, which trec_eval's versions round differently, and G, which depends on scale.
PLAIN = {
    "Rndcg", "Rprec", "binG", "bpref", "infAP", "ndcg_rel", "recip_rank", "set_F", "set_P",
    "set_map", "set_recall", "set_relative_P", "utility", "gm_map", "gm_bpref", "num_q", "num_ret", "num_rel",
    "num_rel_ret", "num_nonrel_judged_ret",
}  # fmt: skip
GRADED = {"ndcg", "ndcg_cut", "ndcg_rel", "Rndcg"}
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

    @property
    def is_share(self) -> bool:
        """It runs from 0 to 1 and is averaged plainly, so intervals and tests apply."""
        return not self.trec_name.startswith(("num_", "gm_", "utility"))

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
        self._scheme = gains
        self._evaluators: dict[str, Any] = {}
        queries = [query for query in judgments.queries if any(grade >= 0 for grade in query.grades.values())]
        self.query_ids = [query.id for query in queries]
        self.traffic = {query.id: query.traffic_weight for query in queries}
        self._model_labels = model_labels(queries)
        self.gains = {q.id: {id: gains.by_grade[g] for id, g in q.grades.items() if g >= 0} for q in queries}
        self.has_irrelevant = any(0 in judged.values() for judged in self.gains.values())
        # trec_eval takes whole numbers only, and nDCG does not depend on their scale. -1 means "not judged".
        self._scale = _whole_number_scale(list(gains.by_grade.values()))
        self._graded = {
            q: {id: round(g * self._scale) for id, g in judged.items()} for q, judged in self.gains.items()
        }
        self._binary = {
            q.id: {id: int(g >= gains.lowest_relevant) if g >= 0 else -1 for id, g in q.grades.items()}
            for q in queries
        }

    def protocol(self) -> dict[str, Any]:
        return {
            "gains": str(self._scheme),
            "queries": len(self.query_ids),
            "lowest_relevant_grade": self._scheme.lowest_relevant,
            "labels": sum(map(len, self.gains.values())),
            "model_labels": self._model_labels,
        }

    def filled(self, supposed: Mapping[str, Mapping[str, float]]) -> "Scorer":
        """This scorer, had the unjudged products in `supposed` been given those gains."""
        other = copy.copy(self)
        relevant_from = self._scheme.by_grade[self._scheme.lowest_relevant] / 2
        other._graded, other._binary, other._evaluators = dict(self._graded), dict(self._binary), {}
        for query, gains in supposed.items():
            other._graded[query] = self._graded[query] | {
                id: round(g * self._scale) for id, g in gains.items()
            }
            other._binary[query] = self._binary[query] | {
                id: int(g > relevant_from) for id, g in gains.items()
            }
        return other

    def only(self, queries: Collection[str]) -> "Scorer":
        other = copy.copy(self)
        other.query_ids = [query for query in self.query_ids if query in queries]
        other.gains = {query: self.gains[query] for query in other.query_ids}
        return other

    def per_query(self, run: Run) -> Scores:
        return {measure.name: self._measure(measure, run) for measure in self.measures}

    def values(self, metric: str, run: Run) -> NDArray[np.float64]:
        """In the order of `query_ids`."""
        return np.fromiter(self._measure(Measure.parse(metric), run).values(), float)

    def means(self, scores: Scores) -> dict[str, float]:
        return {measure.name: measure.mean(list(scores[measure.name].values())) for measure in self.measures}

    def relevant(self, query: str) -> set[str]:
        return {id for id, is_relevant in self._binary[query].items() if is_relevant > 0}

    def unjudged_share(self, run: Run, depth: int) -> float:
        unjudged = [
            id not in judged for query, judged in self.gains.items() for id in run.get(query, ())[:depth]
        ]
        return sum(unjudged) / max(len(unjudged), 1)

    def _measure(self, measure: Measure, run: Run) -> dict[str, float]:
        heads = {query: run.get(query, ())[: measure.cut_off] for query in self.query_ids}
        if measure.trec_name == "judged":
            return {q: sum(id in self.gains[q] for id in ids) / max(len(ids), 1) for q, ids in heads.items()}
        asked = key = measure.trec_name
        if measure.cut_off and key != "recip_rank":
            asked, key = f"{key}.{measure.cut_off}", f"{key}_{measure.cut_off}"
        qrels = self._graded if measure.trec_name in GRADED else self._binary
        # Made-up falling scores, or trec_eval would reorder ties.
        ranked = {
            query: dict(zip(ids, range(len(ids), 0, -1), strict=True)) for query, ids in heads.items() if ids
        }
        if asked not in self._evaluators:
            self._evaluators[asked] = pytrec_eval.RelevanceEvaluator(qrels, {asked})
        found = self._evaluators[asked].evaluate(ranked)
        return {
            query: found[query][key] if query in found else self._when_empty(key, query) for query in heads
        }

    def _when_empty(self, key: str, query: str) -> float:
        if key == "num_rel":
            return len(self.relevant(query))
        return math.log(1e-5) if key.startswith("gm_") else float(key == "num_q")


def _whole_number_scale(gains: Sequence[float]) -> float:
    """Exact where it can be, and with room between the gains for supposed ones."""
    largest = max(gains)
    exact = (
        s
        for s in (10, 100, 1000)
        if s * largest >= 20 and all(math.isclose(g * s, round(g * s)) for g in gains)
    )
    return min(next(exact, math.inf), MAX_WHOLE_GAIN / largest)
