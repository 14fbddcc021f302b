"""The file of pairs that would settle a comparison."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from esstack.data.judgment_files import merge, read_judgments
from esstack.data.labels import MODEL_COLUMN, is_among, model_labels
from esstack.data.query_files import read_query_table
from esstack.data.tables.opening import open_table
from esstack.data.tables.table import Dialect, Table
from esstack.data.tables.writing import write_csv
from esstack.errors import DataError
from esstack.evaluation.gains import grades_in
from esstack.evaluation.unjudged import Pair
from esstack.progress import log
from esstack.records import Judgments

PAIRS_FILE = "to-label.csv"
COLUMNS = ["query_id", "query", "product_id", "title", "grade"]
DETAILS_COLUMN = "details"
"""Follows COLUMNS in a blind sample, as MODEL_COLUMN does in a judge's labels."""
SELF_JUDGING = "%s is both judge and reranker, so its labels will favour its stage. Judge with another model."
Titles = Mapping[str, Mapping[str, str]]
"""By query, then by product."""


def export_pairs(wanted: Path, pairs: Sequence[Pair], judgments: Judgments, titles: Titles) -> Path:
    """Never overwrites a file that someone has begun to label: it takes the next free name. The file does not
    say which run found a pair, so that labelling is blind."""
    names = (wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted for number in count(1))
    path = next(name for name in names if not _holds_work(name))
    texts = {query.id: query.text for query in judgments.queries}
    rows = (
        [pair.query, texts[pair.query], pair.product, titles.get(pair.query, {}).get(pair.product, ""), ""]
        for pair in pairs
    )
    write_csv(path, COLUMNS, rows)
    return path


def add_labels(base: Judgments, files: Sequence[Path], dialect: Dialect) -> Judgments:
    """More grades for the same queries, on the same scale."""
    added = read_judgments(files, dialect, labels=base.labels)
    if (highest := max(grades_in(added), default=0)) > max(grades_in(base)):
        raise DataError(
            f"{added.origin} has the grade {highest:g}, but these judgments use {scale_of(base)}."
        )
    return merge(base, added, only_known=True)


def scale_of(judgments: Judgments) -> str:
    """What a labeller may write."""
    grades = grades_in(judgments)
    named = ", ".join(f"{grade:g} or {name}" for grade, name in judgments.labels.items())
    return named or f"{grades[-1]:g} to {grades[0]:g}"


def is_pairs_file(path: Path) -> bool:
    return _pairs_table(path) is not None


def add_to_stored(stored: Judgments, paths: Sequence[Path], dialect: Dialect) -> bool:
    """Whether these files list only what the stored judgments lack, rather than judgments of their own."""
    judges = [
        path for path in paths if _pairs_table(path, MODEL_COLUMN) or _pairs_table(path, DETAILS_COLUMN)
    ]
    known = {(query.id, *query.text.split()) for query in stored.queries}
    listed = {(q.id, *q.text.split()) for path in judges for q in read_query_table(path, dialect).values()}
    only_additions = all(path in judges or is_pairs_file(path) for path in paths)
    return listed <= known and (only_additions or is_pairs_file(paths[0]))


def self_judging(judgments: Judgments, rerankers: Iterable[str | None]) -> dict[str, str]:
    """An entry for the protocol, if one of these LLMs is scored by its own labels."""
    juries = model_labels(judgments.queries)
    for model in filter(None, rerankers):
        if is_among(model, juries):
            log.warning(SELF_JUDGING, model)
            return {"judge_is_reranker": model}
    return {}


def _holds_work(path: Path) -> bool:
    table = _pairs_table(path)
    return any("grade" in cells for _, cells in table.rows()) if table else path.exists()


def discard_if_unlabelled(path: Path) -> None:
    if not _holds_work(path):
        path.unlink(missing_ok=True)


def _pairs_table(path: Path, followed_by: str = "") -> Table | None:
    try:
        table, _ = open_table(path, {name: [name] for name in COLUMNS}, Dialect())
    except DataError:
        return None
    if followed_by:
        return table if {*COLUMNS, followed_by} <= table.headers.keys() else None
    return table if list(table.headers) == COLUMNS else None
