"""Searches for better settings, and adopts them only if they win on queries that the search never saw."""

import json
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from esstack.core.outputs import OutputFolder
from esstack.core.progress import progress
from esstack.core.settings import DEFAULT_CONFIG
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.pairs_to_label import PAIRS_FILE, export_pairs
from esstack.evaluation.report.formatting import capitalised, evidence, headline, reservations
from esstack.evaluation.report.tables import protocol_text
from esstack.evaluation.unjudged import pairs_to_label
from esstack.evaluation.verdict import Verdict, considered_depth, paired_test
from esstack.index.building.scratch import on_a_scratch_copy
from esstack.training.settings_file import write_settings
from esstack.training.tuning.coordinate_ascent import FOLDS, Chooser
from esstack.training.tuning.rehearsal import Changes, Rehearsal
from esstack.training.tuning.search_space import knobs


@dataclass(frozen=True, repr=False)
class Tuned:
    result: Verdict
    """Cross-validated: never the score of settings on the queries that chose them."""
    changes: Changes
    """Empty unless the verdict is `better`, with no regression."""
    trials: int
    protocol: dict[str, Any]
    config: str | None
    pairs_file: str | None

    def to_json(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name) for name in ("changes", "trials", "protocol", "config", "pairs_file")
        }
        return self.result.to_json() | {"folds": FOLDS} | own

    def __repr__(self) -> str:
        facts = self.result.to_json()
        changes = [f"  {name} = {json.dumps(value)}" for name, value in self.changes.items()]
        lines = [
            protocol_text(self.protocol),
            f"\n{capitalised(headline(facts, 'your settings', 'tuning'))}, in {FOLDS}-fold cross-validation.",
            *evidence(facts),
            *reservations(facts),
            *(
                ["\nChanged:", *changes]
                if changes
                else [f"\nNone of {self.trials - 1:,} other settings was reliably better, so yours are kept."]
            ),
        ]
        if "bm25_k1" in self.changes:
            lines.append("k1 and b belong to the index: ingest again with this file.")
        if self.pairs_file:
            lines.append(
                f"Fill in all grades in {self.pairs_file}, and tune again with it as a further --judgments."
            )
        return "\n".join([*lines, *([f"Settings: {self.config}"] if self.config else [])])


def tune(rehearsal: Rehearsal, out: Path | None, *, bm25: bool = False, seed: int = 42) -> Tuned:
    folder = out and OutputFolder.checked(out, "tune", [DEFAULT_CONFIG.name], rehearsal.inputs)
    eval_set = rehearsal.eval_set
    with (
        on_a_scratch_copy(rehearsal) if bm25 else nullcontext(),
        progress("Trying settings", None) as advance,
    ):
        chooser = Chooser(rehearsal, seed, advance)
        climb = partial(chooser.climb, list(knobs(rehearsal, bm25=bm25)))
        present, held_out = chooser.run({}), chooser.held_out(climb)
        result = paired_test(eval_set.scorer, MAIN_METRIC, present, held_out)
        changes = climb(chooser.everything) if result.verdict == "better" and not result.regressions else {}
        pairs_file = None
        if out and result.unjudged_could_reverse:
            pairs = pairs_to_label(present, held_out, eval_set.scorer.gains, considered_depth(MAIN_METRIC))
            pairs_file = str(
                export_pairs(
                    out / PAIRS_FILE, pairs, eval_set.judgments, rehearsal.titles([present, held_out])
                )
            )
    if folder:
        with folder.writing() as new:
            write_settings(new, folder.path, rehearsal.settings, changes)
    config = str(out / DEFAULT_CONFIG) if out else None
    return Tuned(result, changes, chooser.trials, eval_set.protocol, config, pairs_file)
