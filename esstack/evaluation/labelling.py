"""The file of pairs that would settle a comparison."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from esstack.data.judgment_files import merge, read_judgments
from esstack.data.tables.opening import open_table
from esstack.data.tables.table import Dialect, Table
from esstack.data.tables.writing import write_csv
from esstack.errors import DataError
from esstack.evaluation.gains import grades_in
from esstack.evaluation.unjudged import Pair
from esstack.records import Judgments

PAIRS_FILE = "to-label.csv"
COLUMNS = ["query_id", "query", "product_id", "title", "grade"]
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


def _holds_work(path: Path) -> bool:
    table = _pairs_table(path)
    return any("grade" in cells for _, cells in table.rows()) if table else path.exists()


def discard_if_unlabelled(path: Path) -> None:
    if not _holds_work(path):
        path.unlink(missing_ok=True)


def _pairs_table(path: Path) -> Table | None:
    try:
        table, _ = open_table(path, {name: [name] for name in COLUMNS}, Dialect())
    except DataError:
        return None
    return table if list(table.headers) == COLUMNS else None
