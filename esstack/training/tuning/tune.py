"""Searches for better settings, and adopts them only if they win on queries that the search never saw."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from esstack.core.frames import Record, Tabular, as_preformatted
from esstack.core.outputs import OutputFolder
from esstack.core.progress import progress
from esstack.core.settings import Changes
from esstack.core.settings.sources import DEFAULT_CONFIG
from esstack.evaluation.eval_set import EvalSet, titles_of
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.pairs_to_label import PAIRS_FILE, export_pairs
from esstack.evaluation.report.tables import protocol_text
from esstack.evaluation.unjudged import pairs_to_label
from esstack.evaluation.verdict import Verdict, considered_depth, paired_test
from esstack.index.building.scratch import check_bm25_can_change, require_managed, scratch_copy, with_bm25
from esstack.index.managed_index import ManagedIndex
from esstack.ranking.builder import PipelineBuilder
from esstack.training.card import as_record, verdict_text
from esstack.training.settings_file import write_settings
from esstack.training.tuning.coordinate_ascent import FOLDS, CoordinateAscent, Trials
from esstack.training.tuning.search_space import coordinates


@dataclass(frozen=True, repr=False)
class Tuned(Tabular):
    result: Verdict
    """Cross-validated: never the score of settings on the queries that chose them."""
    changes: Changes
    """Empty unless the verdict is `better`, with no regression."""
    trials: int
    protocol: dict[str, Any]
    config: str | None
    pairs_file: str | None

    def to_json(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "result"}
        return self.result.to_json() | {"folds": FOLDS} | own

    def to_records(self) -> list[Record]:
        """One row, with a column for each changed setting."""
        return [{**as_record(self.result), **self.changes}]

    def _repr_html_(self) -> str:
        return as_preformatted(repr(self))

    def __repr__(self) -> str:
        verdict = verdict_text(self.result, "your settings", "tuning", f"in {FOLDS}-fold cross-validation")
        lines = [protocol_text(self.protocol), "", verdict, ""]
        if self.changes:
            lines += [
                "Changed:",
                *(f"  {name} = {json.dumps(value)}" for name, value in self.changes.items()),
            ]
        else:
            lines.append(
                f"None of {self.trials - 1:,} other settings was reliably better, so yours are kept."
            )
        if "bm25_k1" in self.changes:
            lines.append("k1 and b belong to the index: ingest again with this file.")
        if self.pairs_file:
            lines.append(
                f"Fill in all grades in {self.pairs_file}, and tune again with it as a further --judgments."
            )
        return "\n".join([*lines, *([f"Settings: {self.config}"] if self.config else [])])


def tune(builder: PipelineBuilder, eval_set: EvalSet, out: Path | None, *, bm25: bool, seed: int) -> Tuned:
    inputs = [*eval_set.judgments.files, *builder.settings.files]
    folder = out and OutputFolder.checked(out, "tune", [DEFAULT_CONFIG.name], inputs)
    if bm25:
        built = require_managed(builder.index).recipe
        builder = builder.changed(bm25_k1=built.bm25_k1, bm25_b=built.bm25_b)
    with (
        _on_a_scratch_copy(builder) if bm25 else nullcontext(lambda builder: builder) as prepare,
        progress("Trying settings", None) as advance,
    ):
        trials = Trials(builder, eval_set, advance, prepare)
        ascent = CoordinateAscent(trials, list(coordinates(builder, bm25=bm25)))
        present, held_out = trials.run({}), trials.cross_validated(ascent.fit, seed)
        result = paired_test(eval_set.scorer, MAIN_METRIC, present, held_out)
        changes = (
            ascent.fit(trials.all_queries) if result.verdict == "better" and not result.regressions else {}
        )
    pairs_file = None
    if out and result.unjudged_could_reverse:
        pairs = pairs_to_label(present, held_out, eval_set.scorer.gains, considered_depth(MAIN_METRIC))
        titles = titles_of(eval_set.top_products([present, held_out]))
        pairs_file = str(export_pairs(out / PAIRS_FILE, pairs, eval_set.judgments, titles))
    if folder:
        with folder.writing() as new:
            write_settings(new, folder.path, builder.settings, changes)
    config = str(out / DEFAULT_CONFIG) if out else None
    return Tuned(result, changes, len(trials), eval_set.protocol, config, pairs_file)


@contextmanager
def _on_a_scratch_copy(builder: PipelineBuilder) -> Iterator[Callable[[PipelineBuilder], PipelineBuilder]]:
    """Gives a function that moves a trial to a copy of the index, and sets that copy's BM25 as the trial says."""
    index, settings = require_managed(builder.index), builder.settings
    check_bm25_can_change(index.client, settings.home)
    encoder = builder.models.encoder(settings.encoder or index.recipe.embedding.model)
    with scratch_copy(index, index.recipe, encoder, settings) as copy:

        @lru_cache(maxsize=1)
        def copy_with(k1: float, b: float) -> ManagedIndex:
            return with_bm25(copy, k1, b)

        yield lambda trial: replace(trial, index=copy_with(trial.settings.bm25_k1, trial.settings.bm25_b))
