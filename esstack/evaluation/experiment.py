"""Sets whole pipelines side by side on the same judged queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from esstack.core import Judgments, Run, as_tuple
from esstack.core.errors import UsageError
from esstack.core.frames import Record, Tabular, aligned, as_html, data_frame, text_table
from esstack.core.languages import language_of
from esstack.core.progress import log, progress
from esstack.data.judgment_files import JudgmentSource
from esstack.data.tables.table import Dialect
from esstack.data.topics import TopicSource
from esstack.evaluation.eval_set import EvalSet, Protocol
from esstack.evaluation.index_judgments import open_judgments
from esstack.evaluation.leaks import leaked
from esstack.evaluation.metrics import MAIN_METRIC, Scores
from esstack.evaluation.report.tables import protocol_text
from esstack.evaluation.results import query_records, verdict_record
from esstack.evaluation.timing import latency, sample_to_time, time_queries
from esstack.evaluation.verdict import Verdict, corrected, paired_test
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.stage_cache import StageCache


@dataclass(frozen=True, repr=False)
class Experiment(Tabular):
    """Each mapping is by the pipeline's name."""

    runs: Mapping[str, Run]
    metrics: Mapping[str, Mapping[str, float]]
    per_query: Mapping[str, Scores]
    latency_ms: Mapping[str, Mapping[str, float]]
    fallback_rate: Mapping[str, float]
    verdicts: Mapping[str, Verdict]
    """On nDCG@10 against `baseline`, corrected for their number."""
    baseline: str
    judgments: Judgments
    protocol: Mapping[str, Any]

    def to_records(self, *, per_query: bool = False) -> list[Record]:
        if per_query:
            return [
                r
                for n, own in self.per_query.items()
                for r in query_records({"name": n}, own, self.judgments)
            ]
        return [
            {"name": name, **self.metrics[name]}
            | {f"{share}_ms": value for share, value in self.latency_ms[name].items()}
            | {"fallback_rate": self.fallback_rate[name]}
            | verdict_record(self.verdicts.get(name))
            for name in self.runs
        ]

    def to_df(self, *, per_query: bool = False) -> Any:
        return data_frame(self.to_records(per_query=per_query))

    def __repr__(self) -> str:
        return "\n".join([aligned(text_table(self.to_records())), "", *self._notes()])

    def _repr_html_(self) -> str:
        return as_html(text_table(self.to_records()), self._notes())

    def _notes(self) -> list[str]:
        return [f"Verdicts are on nDCG@10, against '{self.baseline}'.", protocol_text(self.protocol)]


def experiment(
    pipelines: Mapping[str, Pipeline],
    judgments: JudgmentSource = None,
    *,
    queries: TopicSource | None = None,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    gains: str | None = None,
    relevant_from: float | None = None,
) -> Experiment:
    """Scores and times each pipeline, and tests it against `baseline`, or else the first. Shared stages run once."""
    if not isinstance(pipelines, Mapping):
        raise UsageError('Give the pipelines by name, as in {"default": pipeline, "mine": other}.')
    baseline = baseline or next(iter(pipelines), "")
    if baseline not in pipelines:
        raise UsageError(
            f"The baseline must be one of the pipelines, which are: {', '.join(pipelines) or 'none'}."
        )
    index = pipelines[baseline].index
    judged = open_judgments(index, Dialect(language=language_of(index.locales[0])), judgments, queries)
    eval_set, cache = (
        EvalSet(index, judged, Protocol(gains, relevant_from, metrics=as_tuple(metrics))),
        StageCache(),
    )
    requests, scorer = eval_set.requests, eval_set.scorer
    # Timed first, and not run again: a paid stage is called once for each query.
    sample = sample_to_time(requests)
    timed = dict(zip(pipelines, time_queries(list(pipelines.values()), sample), strict=True))
    runs = {name: {id: ranking.ids for id, ranking in own.items()} for name, own in timed.items()}
    fallbacks = {
        name: sum(bool(ranking.fallbacks) for ranking in own.values()) for name, own in timed.items()
    }
    with progress("Running the queries", len(requests) - len(sample)) as advance:
        for batch in index.batches(id for id in requests if id not in sample):
            cache.clear()
            for name, pipeline in pipelines.items():
                for id, ranking in replace(pipeline, cache=cache).run_all({id: requests[id] for id in batch}):
                    runs[name][id] = ranking.ids
                    fallbacks[name] += bool(ranking.fallbacks)
            advance(len(batch))
    for name, pipeline in pipelines.items():
        if seen := leaked(pipeline, eval_set.queries.values()):
            log.warning(
                "A model of '%s' was trained on %d of these queries, which flatters it.", name, len(seen)
            )
    others = [name for name in pipelines if name != baseline]
    verdicts = corrected([paired_test(scorer, MAIN_METRIC, runs[baseline], runs[name]) for name in others])
    per_query = {name: scorer.per_query(run) for name, run in runs.items()}
    return Experiment(
        runs=runs,
        metrics={name: scorer.means(scores) for name, scores in per_query.items()},
        per_query=per_query,
        latency_ms={name: latency(own) for name, own in timed.items()},
        fallback_rate={name: count / len(requests) for name, count in fallbacks.items()},
        verdicts=dict(zip(others, verdicts, strict=True)),
        baseline=baseline,
        judgments=eval_set.judgments,
        protocol=eval_set.protocol,
    )
