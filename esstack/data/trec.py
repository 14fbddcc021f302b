"""TREC's text formats for judgments (qrels) and runs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from esstack.data.labels import gather
from esstack.data.tables.streams import text_encoding, text_lines
from esstack.data.tables.table import Dialect
from esstack.errors import DataError
from esstack.files import write_text

Run = Mapping[str, Sequence[str]]
"""Product ids, best first, by query id."""

# The formats split on white space, so an id's own is written as %20 and the like.
NEEDS_ESCAPE = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})")


def read_qrels(path: Path) -> dict[str, dict[str, float]]:
    return gather(
        (unquote(fields[0]), unquote(fields[2]), number(fields[3], f"{path.name}, line {line}"))
        for line, fields in _lines(path, "query 0 document grade", more_allowed=False)
    )


def read_run(path: Path) -> Run:
    """Ordered as trec_eval does: by score, then by id descending. The rank column is ignored."""
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for line, fields in _lines(path, "query Q0 document rank score tag", more_allowed=True):
        hits = scores[fields[0]]
        if fields[2] in hits:
            raise DataError(f"{path.name}, line {line}: query {fields[0]} lists {fields[2]} twice.")
        hits[fields[2]] = number(fields[4], f"{path.name}, line {line}")
    return {
        unquote(query): [unquote(id) for _, id in sorted(zip(hits.values(), hits, strict=True), reverse=True)]
        for query, hits in scores.items()
    }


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


def number(text: str, where: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise DataError(f"{where}: '{text}' is not a number.")
    return value


def _escape(id: str) -> str:
    return NEEDS_ESCAPE.sub(lambda match: quote(match[0]), id)


def _lines(path: Path, layout: str, *, more_allowed: bool) -> Iterator[tuple[int, list[str]]]:
    count = len(layout.split())
    for line, fields in enumerate(map(str.split, text_lines(path, text_encoding(path, Dialect()))), 1):
        if not fields or fields[0] == "#":
            continue
        if len(fields) < count or (len(fields) > count and not more_allowed):
            raise DataError(f"{path.name}, line {line} has {len(fields)} fields, not `{layout}`.")
        yield line, fields
