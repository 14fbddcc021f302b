"""The Python interface, over which the command line is a thin layer. A method imports what only it needs."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from esstack.core import Hits, HitsByQuery, Judgments, Request, as_tuple, check_query
from esstack.core.errors import NoJudgmentsError, UsageError, import_extra
from esstack.core.progress import log
from esstack.core.settings import Settings
from esstack.core.settings.sections import listed_names
from esstack.index.builds import Build, check_name, list_builds
from esstack.index.connection import Client, connect
from esstack.index.opening import open_index
from esstack.models.llm.budget import LlmBudget
from esstack.models.model_cache import ModelCache
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.storefront.page import FACET_SIZE, PageRequest
from esstack.stack_options import (
    JudgedKeywords,
    LlmJudgeKeywords,
    PageKeywords,
    SearchKeywords,
    TrainingKeywords,
)

if TYPE_CHECKING:
    from esstack.core.settings.keywords import SettingKeywords
    from esstack.data.judgment_files import JudgmentSource
    from esstack.data.tables.in_memory import TableSource
    from esstack.data.topics import TopicSource
    from esstack.evaluation.eval_set import EvalSet
    from esstack.evaluation.export import Export
    from esstack.evaluation.judging.calibration import Calibration
    from esstack.evaluation.judging.labelling import Labelled
    from esstack.evaluation.results import Results
    from esstack.index.building.ingest import IngestReport
    from esstack.index.building.updates import UpdateReport
    from esstack.index.building.upgrade import UpgradeReport
    from esstack.ranking.asking.inquiry import Inquiry
    from esstack.server.grading import Grading
    from esstack.server.service import Service
    from esstack.training.card import Trained
    from esstack.training.clicks.review import ClickReport
    from esstack.training.tuning.sweep import Sweep
    from esstack.training.tuning.tune import Tuned

PIPELINES_KEPT = 32
STAGES_BEFORE_THE_LLM = (
    "baseline",
    "template",
    "bm25",
    "dense",
    "hybrid",
    "match",
    "rescore",
    "cross_encoder",
)


class Stack:
    """One cluster and one set of settings. Keyword arguments are settings, as in `Stack(url=...)`."""

    def __init__(
        self,
        /,
        config: Settings | Path | str | None = None,
        *,
        preset: str | None = None,
        stages: Sequence[object] = (),
        **settings: Unpack[SettingKeywords],
    ) -> None:
        """`stages` are your own, as objects or as `module:Class`. Each joins every pipeline."""
        self._own_stages, named = _objects_and_names(stages)
        given: dict[str, Any] = {**settings, "stages": named if stages else None}
        if isinstance(config, Settings):
            if preset:
                raise UsageError("Give a preset to `Settings.load`, or in place of the settings.")
            self.settings = config.changed(
                **{name: value for name, value in given.items() if value is not None}
            )
        else:
            self.settings = Settings.load(config, preset, **given)
        self.models, self.budget = ModelCache(self.settings), LlmBudget()
        self._builders: dict[tuple[str, str], PipelineBuilder] = {}

    @cached_property
    def client(self) -> Client:
        return connect(self.settings)

    def changed(self, *, stages: Sequence[object] | None = None, **changes: Unpack[SettingKeywords]) -> Self:
        """A stack with other settings, which shares this one's models and LLM budget."""
        other = copy.copy(self)
        other.settings, other._builders = self.settings.changed(**changes), {}
        if stages is not None:
            other._own_stages, named = _objects_and_names(stages)
            other.settings = other.settings.changed(stages=named)
        vars(other).pop("client", None)
        return other

    # Catalogues

    def ingest(
        self,
        source: TableSource,
        *,
        index: str,
        locale: str | None = None,
        split: str = "test",
        version: Literal["small", "large"] = "small",
        sample: int | None = None,
        seed: int = 42,
        columns: Mapping[str, str] | None = None,
        skip_bad_rows: bool = False,
        force: bool = False,
        allow_shrink: bool = False,
        disposable: bool = False,
    ) -> IngestReport:
        """Build `index` from a path, a DataFrame or dicts. `columns` names a role's header: `{"id": "Art.-Nr."}`.

        The index keeps its judgments, and the settings that it was given until others are. A load that would remove
        over a third of its products needs `allow_shrink`. One `disposable` load replaces another whole.
        """
        from esstack.data.catalogue import Selection
        from esstack.index.building.ingest import IndexLoader
        from esstack.index.building.lease import leased

        check_name(index)
        selection = Selection((), split, version, sample, seed, columns or {}, skip_bad_rows=skip_bad_rows)
        with leased(self.client, index, self.settings.home, "ingest") as lease:
            loader = IndexLoader(lease, self.settings, self.models, disposable=disposable)
            return loader.load(loader.open(source, selection, locale), force=force, allow_shrink=allow_shrink)

    def update(
        self,
        source: TableSource,
        *,
        index: str,
        locale: str = "",
        columns: Mapping[str, str] | None = None,
        skip_bad_rows: bool = False,
    ) -> UpdateReport:
        """Add the table's new products and change its known ones. Fields that it has no column for stay."""
        from esstack.index.building.updates import editing, update_from

        with editing(index, self.client, self.settings, self.models) as editor:
            update_from(editor, source, locale, columns or {}, skip_bad_rows)
        return editor.report

    def delete(
        self,
        ids: Iterable[str] = (),
        *,
        index: str,
        file: Path | str | None = None,
        columns: Mapping[str, str] | None = None,
        locale: str = "",
    ) -> UpdateReport:
        """Delete these products, and those that `file` lists."""
        from esstack.index.building.updates import delete_from, editing

        with editing(index, self.client, self.settings, self.models) as editor:
            delete_from(editor, ids, _path(file), columns, locale)
        return editor.report

    def copy(self, source: str, *, index: str, allow_shrink: bool = False) -> UpdateReport:
        """Copy the index `source` into an esstack one, with vectors. Run again, it writes only what changed."""
        from esstack.index.building.copying import copy_index

        return copy_index(self.client, source, index, self.settings, self.models, allow_shrink=allow_shrink)

    def upgrade(self, index: str) -> UpgradeReport:
        """Build `index` again in the current format, from its own products and vectors. It loads no model."""
        from esstack.index.building.upgrade import upgrade_index

        return upgrade_index(self.client, index, self.settings, self.models)

    def builds(self) -> list[Build]:
        """Every index that esstack made on this cluster."""
        return list_builds(self.client)

    def drop(self, index: str) -> list[Build]:
        """Delete all builds of `index`, with their stored judgments."""
        from esstack.index.building.rollback import drop

        return drop(self.client, index, self.settings.home)

    def rollback(self, index: str) -> Build:
        """Let the previous build serve again."""
        from esstack.index.building.rollback import roll_back

        return roll_back(self.client, index, self.settings.home)

    # Searching

    def builder(self, index: str, **changes: Unpack[SettingKeywords]) -> PipelineBuilder:
        """What makes the stages on what `index` now names, with these settings changed."""
        settings = self.settings.changed(**changes)
        opened = open_index(self.client, index, settings)
        if settings.preset and opened.text_style != settings.text_style:  # A preset decides the indexing too.
            from esstack.index.building.copying import copy_for_preset

            opened = open_index(
                self.client, copy_for_preset(opened, settings.preset, self.settings, self.models), settings
            )
        key = index, repr(changes)
        builder = self._builders.pop(key, None)
        if builder is None or builder.index != opened:
            opened.announce()
            builder = PipelineBuilder(opened, settings, self.models, self.budget, self._own_stages)
        self._builders[key] = builder
        if len(self._builders) > PIPELINES_KEPT:
            self._builders.pop(next(iter(self._builders)), None)  # The longest unused.
        return builder

    def pipeline(self, index: str, **changes: Unpack[SettingKeywords]) -> Pipeline:
        """The pipeline on what `index` now names, with these settings changed."""
        return self.builder(index, **changes).pipeline

    @overload
    def search(self, text: str = "", *, index: str, **options: Unpack[PageKeywords]) -> Hits: ...  # type: ignore[overload-overlap]

    @overload
    def search(self, text: TopicSource, *, index: str, **options: Unpack[SearchKeywords]) -> HitsByQuery: ...

    def search(
        self,
        text: TopicSource = "",
        *,
        index: str,
        top: int = 10,
        stage: str | None = None,
        offset: int = 0,
        sort: str | None = None,
        facets: Sequence[str] = (),
        facet_size: int = FACET_SIZE,
        **request: Any,
    ) -> Hits | HitsByQuery:
        """A page of `top` products, each with its rank and score at every stage up to `stage`.

        With filters, facets or a sort, the text may be empty. For a batch, give a list of texts, a dict of them by
        id, or a table of queries.
        """
        page = PageRequest(offset, top, sort, as_tuple(facets), facet_size)
        if request.get("history") and not self.settings.personal:
            log.warning("The history changes nothing without a model from `esstack train personal`.")
        changes: dict[str, Any] = {"depth": top} if top > self.settings.depth else {}
        if self.settings.llm and stage in STAGES_BEFORE_THE_LLM:
            changes["llm_rerank"] = False
        builder, shared = self.builder(index, **changes), Request.checked("", **request)
        if isinstance(text, str):
            if not (shared.filters or facets or sort):
                check_query(text)
            storefront = builder.storefront
            return storefront.page(storefront.rank(replace(shared, text=text), stage), page)
        if page != PageRequest(size=top):
            raise UsageError("A batch has no offset, sort or facets. Search for one text at a time.")
        from esstack.data.topics import read_topics

        requests = {query.id: query.request(shared) for query in read_topics(text, builder.dialect)}
        return builder.pipeline.search_all(requests, top=top, until=stage)

    def suggest(
        self,
        text: str,
        *,
        index: str,
        top: int = 8,
        filters: Sequence[str] = (),
        locale: str = "",
        parameters: Mapping[str, Any] | None = None,
    ) -> list[str]:
        """Queries that complete a half-typed text, the best first. Each has a match under these filters."""
        request = Request.checked(text, filters=filters, locale=locale, parameters=parameters)
        return self.builder(index).suggester.suggest(request, top)

    def ask(
        self,
        question: str,
        *,
        index: str,
        steps: int = 3,
        read: int = 5,
        filters: Sequence[str] = (),
        locale: str = "",
    ) -> Inquiry:
        """Search up to `steps` times, read `read` new hits each time, and answer from those that help."""
        from esstack.ranking.asking.asker import Asker

        return Asker.of(self.builder(index), steps, read).ask(
            Request(question, locale, scope=as_tuple(filters))
        )

    # Measuring

    def judgments(
        self,
        index: str,
        source: JudgmentSource = None,
        *,
        queries: TopicSource | None = None,
        columns: Mapping[str, str] | None = None,
        alone: bool = False,
        sample: int | None = None,
        seed: int = 42,
    ) -> Judgments:
        """`queries` gives the text, filters, tags or traffic of the queries that `source` judges.

        A `to-label.csv`, or a judge's labels of the stored queries, add to the stored judgments unless `alone`.
        """
        from esstack.data.labels import sample_queries
        from esstack.data.tables.table import Dialect
        from esstack.evaluation.index_judgments import open_judgments

        opened = open_index(self.client, index, self.settings)
        found = open_judgments(
            opened, Dialect.of(self.settings, opened.locales[0]), source, queries, columns, alone=alone
        )
        return replace(found, queries=sample_queries(found.queries, sample, seed))

    def evaluate(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        judgments: JudgmentSource = None,
        queries: TopicSource | None = None,
        gains: str | None = None,
        relevant_from: float | None = None,
        candidates: Literal["retrieved", "judged"] = "retrieved",
        metrics: Sequence[str] = (),
        filters: Sequence[str] = (),
        sample: int | None = None,
        seed: int = 42,
        repeats: int = 1,
    ) -> Results:
        """Score every stage. With `out`, also write the metrics, runs, chart and report there."""
        from esstack.evaluation.eval_set import Protocol
        from esstack.evaluation.evaluate import evaluate_and_record

        judged, builder = (
            self.judgments(index, judgments, queries=queries, sample=sample, seed=seed),
            self.builder(index),
        )
        if candidates == "judged":
            longest = max(len(query.grades) for query in judged.queries)
            rerank_depth = min(self.settings.rerank_depth or longest, longest)
            builder = builder.changed(depth=longest, window=longest, rerank_depth=rerank_depth)
        protocol = Protocol(gains, relevant_from, candidates, as_tuple(metrics), as_tuple(filters))
        return evaluate_and_record(builder, judged, protocol, repeats, _path(out))

    def rerun(self, results: Path | str, *, out: Path | str | None = None) -> Results:
        """Evaluate again with the settings and judgments that a results folder recorded."""
        from esstack.evaluation.eval_set import Protocol
        from esstack.evaluation.evaluate import evaluate_and_record
        from esstack.evaluation.record import check_same_inputs, make_record, recorded_settings
        from esstack.evaluation.results_folder import SavedResults

        if out is not None and Path(out).resolve() == Path(results).resolve():
            raise UsageError(
                f"That would overwrite the results that it repeats. Choose another --out than {out}."
            )
        saved = SavedResults(Path(results))
        record, index = saved.summary["record"], saved.summary["protocol"]["index"]
        with tempfile.TemporaryDirectory() as scratch:
            builder = self.builder(index, **recorded_settings(record, self.settings, Path(scratch)))
            check_same_inputs(record, make_record(builder))
            return evaluate_and_record(
                builder, saved.judgments, Protocol(**record["protocol"]), record["repeats"], _path(out)
            )

    def score_asking(
        self,
        *,
        index: str,
        judgments: JudgmentSource = None,
        queries: TopicSource | None = None,
        columns: Mapping[str, str] | None = None,
        answers: Path | str | None = None,
        steps: int = 3,
        read: int = 5,
        filters: Sequence[str] = (),
        relevant_from: float | None = None,
        sample: int | None = None,
        seed: int = 42,
    ) -> dict[str, Any]:
        """Score `ask` beside a single search: on the questions in `answers`, or else on the judged queries."""
        from esstack.data.judgment_files import names_judgments
        from esstack.evaluation.asking.references import questions_to_score
        from esstack.evaluation.asking.scoring import score_asking
        from esstack.ranking.asking.asker import Asker

        builder, judged = self.builder(index), Judgments([])
        try:
            judged = self.judgments(index, judgments, queries=queries, columns=columns)
        except NoJudgmentsError:
            if not answers:
                raise
        questions = questions_to_score(
            _path(answers), builder.dialect, judged, sample, seed, named=names_judgments(judgments)
        )
        return score_asking(Asker.of(builder, steps, read), questions, judged, filters, relevant_from)

    # Model labels

    def judge(
        self,
        *,
        index: str,
        out: Path | str,
        log: Path | str | None = None,
        pairs: Path | str | None = None,
        blind: Path | str | None = None,
        blind_size: int = 100,
        **options: Unpack[LlmJudgeKeywords],
    ) -> Labelled:
        """Have `llm`, or a jury of several, label pairs into the CSV file `out`, or go on with that file.

        The pairs are those of a `to-label.csv`, or else the unjudged top of each stage: for `queries`, for a sample
        of a search `log`, or for the queries that have judgments.
        """
        from esstack.evaluation.judging.judge import Judge

        return Judge(self.builder(index), **options).label(Path(out), log, pairs, blind, blind_size)

    def calibrate(self, *, index: str, **options: Unpack[LlmJudgeKeywords]) -> Calibration:
        """Compare a judge with the labels that people gave in `judgments`, on at most `limit` pairs (500)."""
        from esstack.evaluation.judging.judge import Judge

        return Judge(self.builder(index), **options).calibrate()

    def write_rubric(
        self, out: Path | str, *, index: str | None = None, judgments: JudgmentSource = None
    ) -> Path:
        """A built-in rubric to edit: the one that `judge` would use on this index and these judgments."""
        from esstack.core.files import write_text
        from esstack.core.outputs import require_new
        from esstack.evaluation.judging.rubric import built_in

        require_new(Path(out))
        base, kind = (
            (self._any_judgments(index, judgments), self.builder(index).kind) if index else (None, "products")
        )
        write_text(Path(out), built_in(base, kind).read_text("utf-8"))
        return Path(out)

    # Tuning and training

    def tune(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        bm25: bool = False,
        **judged: Unpack[JudgedKeywords],
    ) -> Tuned:
        """Search for better settings, judged by cross-validation. With `out`, write `esstack.toml` there."""
        from esstack.training.tuning.tune import tune

        builder = self.builder(index)
        return tune(
            builder,
            self._eval_set(builder, index, **judged),
            _path(out),
            bm25=bm25,
            seed=judged.get("seed", 42),
        )

    def sweep_depth(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        depths: Sequence[int] = (10, 20, 30, 50),
        tokens: Sequence[int] = (),
        models: Sequence[str] = (),
        max_latency_ms: float | None = None,
        **judged: Unpack[JudgedKeywords],
    ) -> Sweep:
        """Quality against latency, over rerank depth, token budget and model."""
        from esstack.training.tuning.sweep_depth import sweep_depth

        builder = self.builder(index)
        eval_set, seed = self._eval_set(builder, index, **judged), judged.get("seed", 42)
        return sweep_depth(builder, eval_set, _path(out), depths, tokens, models, max_latency_ms, seed)

    def sweep_ann(
        self,
        *,
        index: str,
        out: Path | str | None = None,
        types: Sequence[str] = (),
        num_candidates: Sequence[int] = (),
        oversample: Sequence[float] = (3.0,),
        m: Sequence[int] = (8, 32),
        top: int = 10,
        limit: int = 200_000,
    ) -> Sweep:
        """Recall, latency, memory and build time, by vector index."""
        from esstack.training.tuning.sweep_ann import Grid, sweep_ann

        return sweep_ann(
            self.builder(index), Grid(types, num_candidates, oversample, m, top, limit), _path(out)
        )

    def train(
        self,
        kind: str,
        *,
        index: str,
        out: Path | str,
        folds: int | None = None,
        **options: Unpack[TrainingKeywords],
    ) -> Trained:
        """Train, test on unseen queries, and write the model, its card and `esstack.toml` to `out`."""
        from esstack.training.loop import train
        from esstack.training.method import TrainingJob
        from esstack.training.registry import training_method

        method_type, builder, eval_set = training_method(kind), self.builder(index).caching(), None
        own: dict[str, Any] = dict(options)
        judged = {name: own.pop(name) for name in JudgedKeywords.__optional_keys__ & own.keys()}
        try:
            eval_set = self._eval_set(builder, index, **judged)
        except NoJudgmentsError:
            if method_type.needs_judgments:
                raise
        method = method_type(
            TrainingJob(builder, eval_set, Path(out).absolute(), judged.get("seed", 42)), **own
        )
        if folds and method.folds:
            method.folds = folds
        return train(method)

    def clicks(
        self,
        log: Path | str,
        *,
        index: str,
        out: Path | str,
        columns: Mapping[str, str] | None = None,
        assume_bias: float | None = None,
        most_queries: int | None = None,
    ) -> ClickReport:
        """A click log's position bias, and what this stack would earn by it. Writes debiased judgments to `out`."""
        from esstack.training.clicks.review import review
        from esstack.training.method import TrainingJob

        return review(
            TrainingJob(self.builder(index), None, Path(out), 0), log, columns, assume_bias, most_queries
        )

    # Going live

    def export(self, *, index: str, query: str | None = None, judgments: JudgmentSource = None) -> Export:
        """The retrieval request, with placeholders or for `query`, and what it scores."""
        from esstack.evaluation.export import export

        return export(self.builder(index), self._any_judgments(index, judgments), query)

    def serve(
        self,
        *,
        index: str,
        host: str = "127.0.0.1",
        port: int = 8000,
        interleave: Path | str | None = None,
        grades: Path | str = "grades.csv",
        judgments: JudgmentSource = None,
    ) -> None:
        """Answer over HTTP until the process is told to stop."""
        import_extra("esstack.server.serve", "serve").serve(
            self, index, host, port, interleave, grades, judgments
        )

    def service(self, *, index: str, interleave: Path | str | None = None, workers: int = 3) -> Service:
        """What `serve` runs, without HTTP. `interleave` is the settings file of a rival pipeline."""
        from esstack.server.experiments import rival_settings
        from esstack.server.service import Service, impatient

        stacks = [self.changed(**impatient(self.settings))]
        if interleave:
            stacks.append(stacks[0].changed(**rival_settings(stacks[0].settings, interleave)))
        return Service([partial(stack.builder, index) for stack in stacks], self.settings, workers)

    def grading(self, index: str, path: Path | str, judgments: JudgmentSource = None) -> Grading:
        """What the service's page shows and saves of labels."""
        from esstack.data.qrels_store import QrelsStore
        from esstack.server.grading import Grading

        store = QrelsStore(Path(path), language=self.builder(index).dialect.language)
        return Grading(store, self._any_judgments(index, judgments))

    def _eval_set(
        self,
        builder: PipelineBuilder,
        index: str,
        judgments: JudgmentSource = None,
        queries: TopicSource | None = None,
        gains: str | None = None,
        relevant_from: float | None = None,
        sample: int | None = None,
        seed: int = 42,
    ) -> EvalSet:
        from esstack.evaluation.eval_set import EvalSet, Protocol

        judged = self.judgments(index, judgments, queries=queries, sample=sample, seed=seed)
        return EvalSet(builder.index, judged, Protocol(gains, relevant_from))

    def _any_judgments(self, index: str, source: JudgmentSource) -> Judgments | None:
        with suppress(NoJudgmentsError):
            return self.judgments(index, source)
        return None


def _path(given: Path | str | None) -> Path | None:
    return None if given is None else Path(given)


def _objects_and_names(stages: object) -> tuple[list[object], list[str]]:
    listed = stages if isinstance(stages, list | tuple) else [stages]
    names = [name for stage in listed if isinstance(stage, str) for name in listed_names(stage)]
    return [stage for stage in listed if not isinstance(stage, str)], names
