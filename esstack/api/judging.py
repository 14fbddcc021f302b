"""Model labels, and their calibration against people's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from esstack.api.measuring import JudgmentSource, Measuring
from esstack.core.errors import DataError, NoJudgmentsError, UsageError
from esstack.core.outputs import require_new
from esstack.core.progress import log as notices
from esstack.core.records import JudgedQuery, Judgments
from esstack.core.settings import WITHOUT_LLM

if TYPE_CHECKING:
    from esstack.evaluation.judging.calibration import Calibration
    from esstack.evaluation.judging.judging_run import JudgingRun
    from esstack.evaluation.judging.labelling import Labelled
    from esstack.evaluation.judging.rubric import Rubric

CALIBRATION_PAIRS = 500


class Judging(Measuring):
    def judge(
        self,
        *,
        index: str,
        out: Path | str,
        llm: str | Sequence[str] = (),
        queries: Path | str | Sequence[str] | None = None,
        log: Path | str | None = None,
        pairs: Path | str | None = None,
        judgments: JudgmentSource = None,
        columns: Mapping[str, str] | None = None,
        rubric: Path | str | None = None,
        repeats: int = 2,
        top: int = 10,
        filters: Sequence[str] = (),
        limit: int | None = None,
        sample: int | None = None,
        seed: int = 42,
        blind: Path | str | None = None,
        blind_size: int = 100,
    ) -> Labelled:
        """Have `llm`, or a jury of several, label pairs into the CSV file `out`, or go on with that file.

        The pairs are those of a `to-label.csv`, or else the unjudged top of each stage: for `queries` (a file,
        or the texts), for a sample of a search `log`, or for the queries that have judgments.
        """
        from esstack.data.labels import shuffled
        from esstack.data.qrels_store import PAIR_COLUMNS, QrelsStore
        from esstack.data.query_log import logged_queries
        from esstack.evaluation.judging.labelling import JUDGE_COLUMNS, check_judge, export_blind, label
        from esstack.evaluation.judging.pool import open_pairs, tops

        if sum(source is not None for source in (queries, log, pairs)) > 1:
            raise UsageError("Give only one of --queries, --log and --pairs.")
        _check_counts(top=top, limit=limit, sample=sample, blind_size=blind_size)
        store = QrelsStore(Path(out), JUDGE_COLUMNS, self._dialect(index).language)
        for_people = QrelsStore(Path(blind), PAIR_COLUMNS) if blind else None
        if for_people:
            require_new(for_people.path)
            if for_people.path.resolve() == store.path.resolve():
                raise UsageError("--blind and --out need a file each.")
        base = self._base(index, judgments, queries, pairs, None if log else columns)
        if log is not None:
            wanted = _joined(
                logged_queries(Path(log), sample, seed, self._dialect(index), columns), base, judgments
            )
        elif queries is not None:
            wanted = _joined(self._listed(index, queries), base, judgments)
        elif base:
            wanted = list(base.queries)
        else:
            raise NoJudgmentsError(
                f"No judgments are stored with '{index}'. "
                + (
                    "Name those that the pairs add to with --judgments."
                    if pairs
                    else "Give --queries or --log."
                )
            )
        cases = open_pairs(Path(pairs), base) if pairs and base else []
        sitting = self._sitting(index, llm, self._rubric(index, rubric, base, whole=True), repeats, filters)
        check_judge(store, sitting.jury)
        own_judge = self._judge_that_reranks(sitting)
        if pairs is None:
            wanted = shuffled(wanted, seed)[:sample]
            runs = sitting.pool.runs(wanted)
            cases = [case for query in wanted for case in tops(query, runs, top)]
        done = label(sitting, cases, store, sitting.jury.rubric.words(base), limit)
        # Not before the end: the same command must be able to go on.
        if (
            for_people
            and not sitting.stopped
            and export_blind(sitting, cases, store, for_people, blind_size, seed)
        ):
            done = replace(done, blind=for_people.path)
        empty = 0 if pairs else len(wanted) - done.queries
        return replace(done, empty_queries=empty, judge_is_reranker=own_judge)

    def calibrate(
        self,
        *,
        index: str,
        llm: str | Sequence[str] = (),
        judgments: JudgmentSource = None,
        queries: Path | str | None = None,
        columns: Mapping[str, str] | None = None,
        rubric: Path | str | None = None,
        repeats: int = 2,
        top: int = 10,
        filters: Sequence[str] = (),
        limit: int | None = None,
        sample: int | None = None,
        seed: int = 42,
    ) -> Calibration:
        """Compare a judge with the labels that people gave in `judgments`, on at most `limit` pairs (500)."""
        from esstack.evaluation.judging.calibration import calibrate

        _check_counts(top=top, limit=limit, sample=sample)
        given = self.judgments(index, judgments, queries=queries, columns=columns, alone=True)
        labelled = [
            replace(q, grades=q.peoples_grades, by_model={}) for q in given.queries if q.peoples_grades
        ]
        if not labelled:
            raise DataError(
                f"{given.origin} holds only model labels. Write a sample for people to label with --blind FILE, "
                "and calibrate on that."
            )
        sitting = self._sitting(index, llm, self._rubric(index, rubric, given, whole=False), repeats, filters)
        own_judge = self._judge_that_reranks(sitting)
        people, most = replace(given, queries=labelled), limit or CALIBRATION_PAIRS
        found = calibrate(sitting, people, top=top, limit=most, sample=sample, seed=seed)
        return replace(found, judge_is_reranker=own_judge)

    def write_rubric(
        self, out: Path | str, *, index: str | None = None, judgments: JudgmentSource = None
    ) -> Path:
        """A built-in rubric to edit: the one that `judge` would use on this index and these judgments."""
        from esstack.core.files import write_text
        from esstack.evaluation.judging.rubric import built_in

        require_new(Path(out))
        base = self._base(index, judgments, None, None, None) if index else None
        kind = self.pipeline(index, **WITHOUT_LLM).index.kind if index else "products"
        write_text(Path(out), built_in(base, kind).read_text("utf-8"))
        return Path(out)

    def _base(
        self,
        index: str,
        source: JudgmentSource,
        queries: Path | str | Sequence[str] | None,
        pairs: Path | str | None,
        columns: Mapping[str, str] | None,
    ) -> Judgments | None:
        """The judgments that the new labels will join."""
        from esstack.evaluation.results_folder import METRICS_FILE, SavedResults

        if source:
            listed = self._listed(index, queries) if queries is not None else None
            return self.judgments(index, source, queries=listed, columns=columns)
        if pairs and (Path(pairs).parent / METRICS_FILE).exists():
            return SavedResults(Path(pairs).parent).judgments
        try:
            return self.judgments(index)
        except NoJudgmentsError:
            return None

    def _listed(self, index: str, queries: Path | str | Sequence[str]) -> list[JudgedQuery]:
        from esstack.data.topics import read_topics

        return read_topics(queries, self._dialect(index))

    def _rubric(self, index: str, path: Path | str | None, base: Judgments | None, *, whole: bool) -> Rubric:
        from esstack.evaluation.judging.rubric import Rubric, built_in

        kind = self.settings.kind or self.pipeline(index, **WITHOUT_LLM).index.kind
        rubric = Rubric.load(Path(path) if path else built_in(base, kind))
        if base:
            rubric.check_scale(base, whole=whole)
        if not path:
            grades = ", ".join(f"{grade:g} {name}" for grade, name in rubric.names.items())
            notices.info("The built-in rubric grades %s. --write-rubric FILE gives it to edit.", grades)
        return rubric

    def _sitting(
        self, index: str, llm: str | Sequence[str], rubric: Rubric, repeats: int, filters: Sequence[str]
    ) -> JudgingRun:
        from esstack.evaluation.judging.judging_run import JudgingRun
        from esstack.evaluation.judging.jury import Jury
        from esstack.evaluation.judging.pool import JudgingPool

        specs = ([llm] if isinstance(llm, str) else llm) or [*filter(None, [self.settings.llm])]
        jury, pipeline = Jury(specs, rubric, self.settings, repeats), self.pipeline(index)
        return JudgingRun(jury, JudgingPool(pipeline, tuple(filters), self._pace(pipeline)))

    def _judge_that_reranks(self, sitting: JudgingRun) -> str | None:
        from esstack.data.labels import is_among
        from esstack.evaluation.pairs_to_label import SELF_JUDGING

        if (
            self.settings.llm
            and self.settings.llm_rerank
            and is_among(self.settings.llm, sitting.jury.models)
        ):
            notices.warning(SELF_JUDGING, self.settings.llm)
            return self.settings.llm
        return None


def _joined(queries: list[JudgedQuery], base: Judgments | None, named: JudgmentSource) -> list[JudgedQuery]:
    """With the ids and grades that named judgments give them. Stored ones lend a new list only their scale."""
    from esstack.data.merging import QueryLookup, merge

    if not (base and named):
        return queries
    lookup = QueryLookup(merge(base, Judgments(queries, origin="the queries")).queries)
    return list({found.id: found for found in map(lookup.find, queries) if found}.values())


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UsageError(f"{name} must be 1 or more, not {count}.")
