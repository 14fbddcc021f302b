"""The file of pairs that would settle a comparison."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from esstack.core import Judgments
from esstack.core.errors import DataError, UsageError
from esstack.core.progress import log
from esstack.data.judgment_files import read_judgments
from esstack.data.labels import MODEL_COLUMN, is_among, model_labels
from esstack.data.merging import merge
from esstack.data.qrels_store import PAIR_COLUMNS, Label, QrelsStore
from esstack.data.tables.in_memory import Source
from esstack.data.tables.opening import open_table
from esstack.data.tables.table import Dialect
from esstack.data.topics import read_topics
from esstack.evaluation.gains import grades_in
from esstack.evaluation.unjudged import Pair

PAIRS_FILE = "to-label.csv"
SELF_JUDGING = "%s is both judge and reranker, so its labels will favour its stage. Judge with another model."
Titles = Mapping[str, Mapping[str, str]]
"""By query, then by product."""


def export_pairs(wanted: Path, pairs: Sequence[Pair], judgments: Judgments, titles: Titles) -> Path:
    """Takes the next free name if someone has begun to label that file.

    The file does not say which run found a pair, so that labelling is blind.
    """
    queries = {query.id: query for query in judgments.queries}
    labels = [
        Label(
            queries[pair.query],
            pair.product,
            notes={"title": titles.get(pair.query, {}).get(pair.product, "")},
        )
        for pair in pairs
    ]

    def written(path: Path) -> bool:
        store = QrelsStore(path, PAIR_COLUMNS)
        with suppress(DataError, UsageError):  # It is a file of something else.
            return store.start_over(labels)
        return False

    names = (wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted for number in count(1))
    return next(filter(written, names))


def discard_if_unlabelled(path: Path) -> None:
    with suppress(DataError, UsageError):
        if path.exists():
            QrelsStore(path, PAIR_COLUMNS).delete_if_blank()


def add_labels(base: Judgments, files: Sequence[Source], dialect: Dialect) -> Judgments:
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


def add_to_stored(stored: Judgments, paths: Sequence[Source], dialect: Dialect) -> bool:
    """Whether these files list only what the stored judgments lack, rather than judgments of their own."""
    columns = {path: _columns(path, dialect) for path in paths}
    exported = [path for path in paths if columns[path] >= set(PAIR_COLUMNS)]
    starts_with_pairs = paths[0] in exported and MODEL_COLUMN not in columns[paths[0]]
    if not (len(exported) == len(paths) or starts_with_pairs):
        return False
    known = {(query.id, *query.text.split()) for query in stored.queries}
    return all(
        (q.id, *q.text.split()) in known
        for path in exported
        for q in read_topics(path if isinstance(path, Path) else path.rows, dialect)
    )


def self_judging(judgments: Judgments, rerankers: Iterable[str | None]) -> dict[str, str]:
    """An entry for the protocol, if one of these LLMs is scored by its own labels."""
    juries = model_labels(judgments.queries)
    for model in filter(None, rerankers):
        if is_among(model, juries):
            log.warning(SELF_JUDGING, model)
            return {"judge_is_reranker": model}
    return {}


def _columns(path: Source, dialect: Dialect) -> set[str]:
    try:
        return set(open_table(path, {name: [name] for name in PAIR_COLUMNS}, dialect)[0].headers)
    except DataError:
        return set()
