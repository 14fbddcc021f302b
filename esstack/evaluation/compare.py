"""Compares two results folders, or two TREC runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

from esstack.core import Judgments, Run
from esstack.core.errors import DataError, UsageError
from esstack.core.frames import Record, Tabular, as_preformatted
from esstack.data.judgment_files import JudgmentSource, judgment_sources, read_judgments
from esstack.data.merging import merge
from esstack.data.runs import RunSource, open_run
from esstack.data.tables.table import Dialect
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.match_quality import MatchScores, match_regressions
from esstack.evaluation.metrics import Measure, Scorer
from esstack.evaluation.pairs_to_label import PAIRS_FILE, add_labels, export_pairs, scale_of, self_judging
from esstack.evaluation.report.formatting import comparison_text
from esstack.evaluation.results import Results
from esstack.evaluation.results_folder import SavedResults
from esstack.evaluation.unjudged import pairs_to_label
from esstack.evaluation.verdict import Verdict, considered_depth, paired_test

SAME_PROTOCOL = ("judgments_hash", "gains", "lowest_relevant_grade", "candidates", "filters")
MOVERS = 5


@dataclass(frozen=True)
class Side:
    name: str
    run: Run
    stage: str | None = None
    results: Results | SavedResults | None = None

    @classmethod
    def open(cls, given: Results | RunSource, stage: str | None, letter: str) -> "Side":
        """Results, a folder of them, one of its runs, or any run."""
        if isinstance(given, Results):
            last = given[stage] if stage else given.stages[-1]
            return cls(f"{letter} ({last.name})", last.run, last.name, given)
        if not isinstance(given, str | Path):
            return cls(letter, open_run(given))
        path = Path(given)
        if path.is_dir():
            saved = SavedResults(path)
            stage = stage or saved.stage_names[-1]
            return cls(f"{given} ({stage})", saved.run(stage), stage, saved)
        if not path.exists():
            raise UsageError(f"{given} does not exist.")
        if owner := SavedResults.holding(path):
            return cls(str(given), owner.run(path.stem), path.stem, owner)
        return cls(str(given), open_run(path))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As in metrics.json, without the stages after this one. Empty for a bare run."""
        if self.results is None:
            return {}
        whole = self.results.summary() if isinstance(self.results, Results) else self.results.summary
        count = [stage["name"] for stage in whole["stages"]].index(self.stage) + 1
        return {**whole, "stages": whole["stages"][:count]}

    @property
    def matches(self) -> MatchScores:
        """They were measured after the last stage."""
        if self.results is None:
            return {}
        last = (
            self.results.stages[-1].name
            if isinstance(self.results, Results)
            else self.results.stage_names[-1]
        )
        return self.results.matches if self.stage == last else {}

    @property
    def folder(self) -> Path | None:
        return self.results.folder if isinstance(self.results, SavedResults) else None

    @property
    def llm(self) -> str | None:
        """The LLM that had a hand in this order, if one is known to."""
        ran = any(stage["name"] == "llm" for stage in self.summary.get("stages", ()))
        return self.summary["record"].get("settings", {}).get("llm") if ran else None


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    a: str
    b: str
    stage: str | None
    result: Verdict
    protocol: dict[str, Any]
    moved: list[dict[str, Any]]
    broken_budgets: list[str] = field(default_factory=list)
    match_regressions: list[str] = field(default_factory=list)
    pairs_file: str | None = None
    pairs: int = 0
    scale: str = ""
    same_evaluation: bool = False

    @property
    def verdict(self) -> str:
        return self.result.verdict

    @property
    def regressed(self) -> bool:
        return bool(self.result.regressions or self.match_regressions or self.broken_budgets)

    def to_json(self) -> dict[str, Any]:
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("a", "b", "result")}
        return self.result.to_json() | {"names": [self.a, self.b], "regressed": self.regressed} | own

    def to_records(self) -> list[Record]:
        """Every query, the worst loss first."""
        rows = [
            {"query_id": id, "a": a, "b": b, "difference": b - a}
            for id, (a, b) in self.result.by_query.items()
        ]
        return sorted(rows, key=itemgetter("difference"))

    def _repr_html_(self) -> str:
        return as_preformatted(repr(self))

    def __repr__(self) -> str:
        return comparison_text(self.to_json())


def compare(
    a: Results | RunSource,
    b: Results | RunSource,
    *,
    judgments: JudgmentSource = None,
    stage: str | None = None,
    metric: str = "ndcg@10",
    gains: str | None = None,
    relevant_from: float | None = None,
    max_latency_ms: float | None = None,
    max_fallback_rate: float | None = None,
    export: Path | str | None = None,
) -> Comparison:
    """B against A. `judgments` add to those of results; for bare runs the first is the base."""
    if not Measure.parse(metric).is_share:
        raise UsageError(f"'{metric}' is not a mean of scores from 0 to 1, so it cannot be compared.")
    sides = Side.open(a, stage, "A"), Side.open(b, stage, "B")
    results, summaries = [s.results for s in sides if s.results], [s.summary for s in sides if s.summary]
    folders = [side.folder for side in sides if side.folder]
    added = [] if isinstance(judgments, Judgments) else judgment_sources(judgments)
    if results:
        _check_same_protocol(summaries[0]["protocol"], summaries[-1]["protocol"])
        # Traffic is no part of the protocol, so either may be the one that has it.
        base = max(
            (r.judgments for r in reversed(results)), key=lambda j: any(q.traffic_weight for q in j.queries)
        )
    elif isinstance(judgments, Judgments):
        base = judgments
    elif added:
        base = read_judgments([added.pop(0)], Dialect())
    else:
        raise UsageError("Bare runs need --judgments.")
    judged = add_labels(base, added, Dialect()) if added else base
    if isinstance(judgments, Judgments):
        judged = merge(base, judgments, only_known=True)
    asked = summaries[0]["record"]["protocol"] if summaries else {}
    chosen = choose_gains(judged, gains or asked.get("gains"), relevant_from or asked.get("relevant_from"))
    scorer, runs, depth = Scorer(judged, chosen), [side.run for side in sides], considered_depth(metric)
    for side in sides:
        if not any(query in side.run for query in scorer.query_ids) and not side.results:
            raise DataError(f"{side.name} and the judgments have no query id in common.")
    earlier = {query.id: query.grades for query in base.queries if query.id in scorer.gains}
    result = paired_test(
        scorer, metric, runs[0], runs[1], pairs_to_label(runs[0], runs[1], earlier, depth) if added else ()
    )

    pairs, pairs_file = [], None
    if export or (result.unjudged_could_reverse and sides[1].folder):
        pairs = pairs_to_label(runs[0], runs[1], scorer.gains, depth)
        titles = {
            query: {k: v for own in results for k, v in own.titles.get(query, {}).items()}
            for query in scorer.gains
        }
        pairs_file = str(
            export_pairs(Path(export or f"{sides[1].folder}/{PAIRS_FILE}"), pairs, judged, titles)
        )
    return Comparison(
        sides[0].name,
        sides[1].name,
        stage=sides[1].stage,
        result=result,
        protocol=scorer.protocol() | self_judging(judged, [side.llm for side in sides]),
        moved=_moved_most(result, judged),
        broken_budgets=_broken_budgets(sides[1], max_latency_ms, max_fallback_rate),
        match_regressions=match_regressions(sides[0].matches, sides[1].matches),
        pairs_file=pairs_file,
        pairs=len(pairs),
        scale=scale_of(judged),
        same_evaluation=len(folders) == 2 and folders[0].samefile(folders[1]),
    )


def _check_same_protocol(first: Mapping[str, Any], last: Mapping[str, Any]) -> None:
    if differing := [key for key in SAME_PROTOCOL if first[key] != last[key]]:
        details = "; ".join(
            f"{key.removesuffix('_hash')} {first[key]} against {last[key]}" for key in differing
        )
        raise DataError(
            f"These results cannot be compared, as their judgments or protocol differ: {details}. Evaluate both "
            "with the same judgments and options."
        )


def _moved_most(result: Verdict, judgments: Judgments) -> list[dict[str, Any]]:
    texts = {query.id: query.text or query.id for query in judgments.queries}
    emptied = set(result.emptied)
    ordered = sorted(
        result.by_query.items(), key=lambda item: (item[0] not in emptied, item[1][1] - item[1][0])
    )
    losses = [item for item in ordered[:MOVERS] if item[1][1] < item[1][0] or item[0] in emptied]
    wins = [item for item in ordered[-MOVERS:] if item[1][1] > item[1][0]]
    return [
        {"query_id": id, "query": texts[id], "a": a, "b": b, "emptied": id in emptied}
        for id, (a, b) in losses + wins
    ]


def _broken_budgets(side: Side, max_latency_ms: float | None, max_fallback_rate: float | None) -> list[str]:
    if max_latency_ms is None and max_fallback_rate is None:
        return []
    if side.results is None:
        raise UsageError(
            "A bare run has no latency or fallbacks to hold to a budget. Give a results folder as B."
        )
    summary, stages = side.summary, side.summary["stages"]
    latency = stages[-1]["total_latency_ms"]["p95"]
    of_rewriters = (
        sum(row["fallbacks"].values()) / summary["protocol"]["queries"]
        for row in summary.get("rewriters", ())
    )
    fallbacks = max([*(stage["fallback_rate"] for stage in stages), *of_rewriters])
    broken = []
    if max_latency_ms is not None and latency > max_latency_ms:
        broken.append(f"p95 latency is {latency:,.1f} ms, over the budget of {max_latency_ms:g}")
    if max_fallback_rate is not None and fallbacks > max_fallback_rate:
        broken.append(f"{fallbacks:.1%} of queries fall back, over the budget of {max_fallback_rate:.1%}")
    return broken
