"""Has a jury label pairs into a file, from where an earlier run left off."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from esstack.judging.label_file import LabelFile
from esstack.judging.pool import Case
from esstack.judging.sitting import Sitting
from esstack.judging.wording import labelled_text

SECONDS_BETWEEN_SAVES = 10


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
    sitting: dict[str, Any]
    empty_queries: int = 0
    blind: Path | None = None
    judge_is_reranker: str | None = None

    def to_json(self) -> dict[str, Any]:
        own = asdict(self) | {"out": str(self.out), "blind": self.blind and str(self.blind)}
        del own["sitting"]
        return self.sitting | own

    def __repr__(self) -> str:
        return labelled_text(self.to_json())


def label(
    sitting: Sitting, cases: Sequence[Case], file: LabelFile, words: Mapping[float, str], limit: int | None
) -> Labelled:
    wanted = [case for case in cases if case.query.grades.get(case.product, -1) < 0 and not file.has(case)]
    names = words or sitting.jury.rubric.names
    given: Counter[float] = Counter()
    file.save()  # A file that cannot be written must fail before the first paid call.
    saved_at = time.monotonic()
    try:
        for case, product, ruling in sitting.rulings(wanted[:limit]):
            file.add(case, product, ruling, sitting.jury, words)
            given[ruling.grade] += 1
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                file.save()
                saved_at = time.monotonic()
    finally:
        file.save()
    return Labelled(
        out=file.path,
        queries=len({case.query.id for case in cases}),
        pairs=len(cases),
        known=len(cases) - len(wanted),
        labelled=given.total(),
        remaining=len(wanted) - given.total() - sitting.missing,
        grades={name: given[grade] for grade, name in names.items()},
        scale=", ".join(words.values())
        or ", ".join(f"{grade:g} for {name}" for grade, name in names.items()),
        sitting=sitting.facts(),
    )


def export_blind(
    sitting: Sitting, cases: Sequence[Case], file: LabelFile, path: Path, size: int, seed: int
) -> None:
    """People get the text that the model got."""
    by_key = {case.key: case for case in cases}
    drawn = [by_key[key] for key in file.shuffled(seed) if key in by_key][:size]
    found = (pair for batch in sitting.pool.batches(drawn) for pair in batch)
    file.write_blind(path, {case.key: sitting.jury.text_of(product) for case, product in found if product})
