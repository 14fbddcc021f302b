"""TREC's text formats for judgments (qrels) and runs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from esstack.core import Run
from esstack.core.errors import DataError
from esstack.core.files import write_text
from esstack.data.labels import gather
from esstack.data.tables.streams import text_encoding, text_lines
from esstack.data.tables.table import Dialect

# The formats split on white space, so an id's own is written as %20 and the like.
NEEDS_ESCAPE = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})")


def read_qrels(path: Path, dialect: Dialect | None = None) -> dict[str, dict[str, float]]:
    rows = _lines(path, dialect or Dialect(), "query 0 document grade", 3, more_allowed=False)
    return gather((unquote(query), unquote(id), grade) for _, query, id, grade in rows)


def read_run(path: Path) -> Run:
    """The rank column is ignored."""
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for line, query, id, score in _lines(
        path, Dialect(), "query Q0 document rank score tag", 4, more_allowed=True
    ):
        if id in scores[query]:
            raise DataError(f"{path.name}, line {line}: query {query} lists {id} twice.")
        scores[query][id] = score
    return {
        unquote(query): [unquote(id) if "%" in id else id for id in in_trec_order(hits)]
        for query, hits in scores.items()
    }


def in_trec_order(scores: Mapping[str, float]) -> list[str]:
    """As trec_eval orders them: by score, then by id, both descending."""
    return [id for _, id in sorted(zip(scores.values(), scores, strict=True), reverse=True)]


def write_run(path: Path, run: Run, tag: str) -> None:
    """Scores fall strictly, so that any tool reads back exactly this order."""
    lines = (
        f"{_escape(query)} Q0 {_escape(id)} {rank} {len(ids) - rank + 1} {_escape(tag)}\n"
        for query, ids in run.items()
        for rank, id in enumerate(ids, 1)
    )
    write_text(path, "".join(lines))


def write_qrels(path: Path, grades: Mapping[str, Mapping[str, float]]) -> None:
    lines = (
        f"{_escape(query)} 0 {_escape(id)} {grade:g}\n"
        for query, judged in grades.items()
        for id, grade in judged.items()
    )
    write_text(path, "".join(lines))


def number(text: str | float, where: str) -> float:
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise DataError(f"{where}: '{text}' is not a number.")
    return value


def _escape(id: str) -> str:
    return NEEDS_ESCAPE.sub(lambda match: quote(match[0]), id)


def _lines(
    path: Path, dialect: Dialect, layout: str, value_at: int, *, more_allowed: bool
) -> Iterator[tuple[int, str, str, float]]:
    """Each line's number, query, document and value."""
    count, name = len(layout.split()), path.name
    for line, fields in enumerate(map(str.split, text_lines(path, text_encoding(path, dialect))), 1):
        if not fields or fields[0] == "#":
            continue
        if len(fields) < count or (len(fields) > count and not more_allowed):
            raise DataError(f"{name}, line {line} has {len(fields)} fields, not `{layout}`.")
        yield line, fields[0], fields[2], number(fields[value_at], f"{name}, line {line}")
