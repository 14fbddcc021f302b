"""`judge`: from a command's options to the pairs, the rubric and the jury."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from esstack.core import JudgedQuery, Judgments, as_tuple
from esstack.core.errors import DataError, NoJudgmentsError, UsageError
from esstack.core.outputs import require_new
from esstack.core.progress import log
from esstack.data.judgment_files import JudgmentSource, names_judgments
from esstack.data.labels import is_among, shuffled
from esstack.data.merging import QueryLookup, merge
from esstack.data.qrels_store import PAIR_COLUMNS, QrelsStore
from esstack.data.query_log import logged_queries
from esstack.data.topics import TopicSource, read_topics
from esstack.evaluation.index_judgments import open_judgments
from esstack.evaluation.judging.calibration import Calibration, calibrate
from esstack.evaluation.judging.judging_run import JudgingRun
from esstack.evaluation.judging.jury import Jury
from esstack.evaluation.judging.labelling import JUDGE_COLUMNS, Labelled, check_judge, export_blind, label
from esstack.evaluation.judging.pool import JudgingPool, open_pairs, tops
from esstack.evaluation.judging.rubric import Rubric, built_in
from esstack.evaluation.pairs_to_label import SELF_JUDGING
from esstack.evaluation.results_folder import METRICS_FILE, SavedResults
from esstack.ranking.builder import PipelineBuilder

CALIBRATION_PAIRS = 500


@dataclass(frozen=True)
class Judge:
    builder: PipelineBuilder
    llm: str | Sequence[str] = ()
    judgments: JudgmentSource = None
    queries: TopicSource | None = None
    columns: Mapping[str, str] | None = None
    rubric: Path | str | None = None
    repeats: int = 2
    top: int = 10
    filters: Sequence[str] = ()
    limit: int | None = None
    sample: int | None = None
    seed: int = 42

    def __post_init__(self) -> None:
        _check_counts(top=self.top, limit=self.limit, sample=self.sample)

    def label(
        self,
        out: Path,
        search_log: Path | str | None,
        pairs: Path | str | None,
        blind: Path | str | None,
        blind_size: int,
    ) -> Labelled:
        if sum(source is not None for source in (self.queries, search_log, pairs)) > 1:
            raise UsageError("Give only one of --queries, --log and --pairs.")
        _check_counts(blind_size=blind_size)
        store = QrelsStore(out, JUDGE_COLUMNS, self.builder.dialect.language)
        for_people = QrelsStore(Path(blind), PAIR_COLUMNS) if blind else None
        if for_people:
            require_new(for_people.path)
            if for_people.path.resolve() == store.path.resolve():
                raise UsageError("--blind and --out need a file each.")
        base = (replace(self, columns=None) if search_log else self).base(pairs)
        wanted = self._wanted(base, search_log, pairs)
        cases = open_pairs(Path(pairs), base) if pairs and base else []
        judging = self._start(base, whole=True)
        check_judge(store, judging.jury)
        own_judge = self._judge_that_reranks(judging.jury)
        if pairs is None:
            wanted = shuffled(wanted, self.seed)[: self.sample]
            runs = judging.pool.runs(wanted)
            cases = [case for query in wanted for case in tops(query, runs, self.top)]
        done = label(judging, cases, store, judging.jury.rubric.words(base), self.limit)
        # Not before the end: the same command must be able to go on.
        if (
            for_people
            and not judging.stopped
            and export_blind(judging, cases, store, for_people, blind_size, self.seed)
        ):
            done = replace(done, blind=for_people.path)
        return replace(
            done, empty_queries=0 if pairs else len(wanted) - done.queries, judge_is_reranker=own_judge
        )

    def calibrate(self) -> Calibration:
        given = open_judgments(
            self.builder.index, self.builder.dialect, self.judgments, self.queries, self.columns, alone=True
        )
        labelled = [
            replace(q, grades=q.peoples_grades, by_model={}) for q in given.queries if q.peoples_grades
        ]
        if not labelled:
            raise DataError(
                f"{given.origin} holds only model labels. Write a sample for people to label with --blind FILE, "
                "and calibrate on that."
            )
        judging = self._start(given, whole=False)
        own_judge = self._judge_that_reranks(judging.jury)
        people, most = replace(given, queries=labelled), self.limit or CALIBRATION_PAIRS
        found = calibrate(judging, people, top=self.top, limit=most, sample=self.sample, seed=self.seed)
        return replace(found, judge_is_reranker=own_judge)

    def base(self, pairs: Path | str | None = None) -> Judgments | None:
        """The judgments that the new labels will join."""
        if names_judgments(self.judgments):
            return open_judgments(
                self.builder.index, self.builder.dialect, self.judgments, self.queries, self.columns
            )
        if pairs and (Path(pairs).parent / METRICS_FILE).exists():
            return SavedResults(Path(pairs).parent).judgments
        with suppress(NoJudgmentsError):
            return open_judgments(self.builder.index, self.builder.dialect, None)
        return None

    def _wanted(
        self, base: Judgments | None, search_log: Path | str | None, pairs: Path | str | None
    ) -> list[JudgedQuery]:
        dialect = self.builder.dialect
        if search_log is not None:
            queries = logged_queries(Path(search_log), self.sample, self.seed, dialect, self.columns)
        elif self.queries is not None:
            queries = read_topics(self.queries, dialect)
        elif base:
            return list(base.queries)
        else:
            fix = (
                "Name those that the pairs add to with --judgments." if pairs else "Give --queries or --log."
            )
            raise NoJudgmentsError(f"No judgments are stored with '{self.builder.index.name}'. {fix}")
        # Named judgments give these queries their ids and grades. Stored ones lend a new list only their scale.
        if not (base and names_judgments(self.judgments)):
            return queries
        lookup = QueryLookup(merge(base, Judgments(queries, origin="the queries")).queries)
        return list({found.id: found for found in map(lookup.find, queries) if found}.values())

    def _start(self, base: Judgments | None, *, whole: bool) -> JudgingRun:
        builder, settings = self.builder, self.builder.settings
        rubric = Rubric.load(Path(self.rubric) if self.rubric else built_in(base, builder.kind))
        if base:
            rubric.check_scale(base, whole=whole)
        if not self.rubric:
            grades = ", ".join(f"{grade:g} {name}" for grade, name in rubric.names.items())
            log.info("The built-in rubric grades %s. --write-rubric FILE gives it to edit.", grades)
        specs = as_tuple(self.llm) or [*filter(None, [settings.llm])]
        jury = Jury(specs, rubric, self.repeats, settings, builder.budget)
        return JudgingRun(jury, JudgingPool(builder.pipeline, tuple(self.filters)))

    def _judge_that_reranks(self, jury: Jury) -> str | None:
        settings = self.builder.settings
        if settings.llm and settings.llm_rerank and is_among(settings.llm, jury.models):
            log.warning(SELF_JUDGING, settings.llm)
            return settings.llm
        return None


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UsageError(f"{name} must be 1 or more, not {count}.")
