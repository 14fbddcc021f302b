"""Has a jury label pairs into a file, from where an earlier run left off."""

import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from esstack.core.errors import UsageError
from esstack.data.labels import MODEL_COLUMN
from esstack.data.qrels_store import PAIR_COLUMNS, Label, QrelsStore
from esstack.evaluation.judging.formatting import labelled_text
from esstack.evaluation.judging.judging_run import JudgingRun
from esstack.evaluation.judging.jury import Jury
from esstack.evaluation.judging.pool import PairToJudge

SECONDS_BETWEEN_SAVES = 10
JUDGE_COLUMNS = (*PAIR_COLUMNS, MODEL_COLUMN)


@dataclass(frozen=True, repr=False)
class Labelled:
    out: Path
    queries: int
    pairs: int
    """All that were wanted, labelled before or not."""
    known: int
    """Those that the judgments or the file had already."""
    labelled: int
    remaining: int
    grades: dict[str, int]
    """Of the new labels."""
    scale: str
    judging: dict[str, Any]
    empty_queries: int = 0
    blind: Path | None = None
    judge_is_reranker: str | None = None

    def to_json(self) -> dict[str, Any]:
        own = asdict(self) | {"out": str(self.out), "blind": self.blind and str(self.blind)}
        del own["judging"]
        return self.judging | own

    def __repr__(self) -> str:
        return labelled_text(self.to_json())


def check_judge(store: QrelsStore, jury: Jury) -> None:
    """A file holds one judge and one rubric."""
    for held in store.labels():
        if (
            held.grade
            and held.model
            and (held.model, held.notes.get("rubric")) != (jury.name, jury.rubric.version)
        ):
            other = "under another rubric" if held.model == jury.name else f"by {held.model!r}"
            raise UsageError(f"{store.path} holds labels {other}. Choose another --out.")


def label(
    judging: JudgingRun,
    cases: Sequence[PairToJudge],
    store: QrelsStore,
    words: Mapping[float, str],
    limit: int | None,
) -> Labelled:
    done = {(held.query.id, held.product) for held in store.labels() if held.grade}
    wanted = [case for case in cases if case.query.grades.get(case.product, -1) < 0 and case.key not in done]
    jury, given, unsaved = judging.jury, Counter[float](), list[Label]()
    names = words or jury.rubric.names
    store.add([])  # A file that cannot be written must fail before the first paid call.
    saved_at = time.monotonic()
    try:
        for case, product, aggregated in judging.labels(wanted[:limit]):
            notes = {
                "title": product.label,
                "confidence": f"{aggregated.confidence:.2f}",
                "rubric": jury.rubric.version,
            }
            grade = words.get(aggregated.grade, f"{aggregated.grade:g}")
            unsaved.append(Label(case.query, case.product, grade, jury.name, notes))
            given[aggregated.grade] += 1
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                store.add(unsaved)
                unsaved, saved_at = [], time.monotonic()
    finally:
        store.add(unsaved)
    return Labelled(
        out=store.path,
        queries=len({case.query.id for case in cases}),
        pairs=len(cases),
        known=len(cases) - len(wanted),
        labelled=given.total(),
        remaining=len(wanted) - given.total() - judging.missing,
        grades={name: given[grade] for grade, name in names.items()},
        scale=", ".join(words.values())
        or ", ".join(f"{grade:g} for {name}" for grade, name in names.items()),
        judging=judging.facts(),
    )


def export_blind(
    judging: JudgingRun,
    cases: Sequence[PairToJudge],
    store: QrelsStore,
    blind: QrelsStore,
    size: int,
    seed: int,
) -> bool:
    """A random sample of the model's pairs, with the text that it read and with neither its label nor the rank."""
    by_key = {case.key: case for case in cases}
    keys = sorted({(held.query.id, held.product) for held in store.labels() if held.model} & by_key.keys())
    drawn = [by_key[key] for key in random.Random(seed).sample(keys, min(size, len(keys)))]
    labels = [
        Label(
            case.query, case.product, notes={"title": product.label, "details": judging.jury.text_of(product)}
        )
        for batch in judging.pool.batches(drawn)
        for case, product in batch
        if product
    ]
    return bool(labels) and blind.start_over(labels)
