"""Tells esstack's files by their content, in a folder with no manifest: 0.2.0 wrote none, and a copy may lack it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from esstack.core.files import fingerprint

SETTINGS_HEADER = "# Written by esstack ({}). Use it with --config. It holds no password or key.\n"
SECONDS_TO_WRITE = 60


def recognised_files(folder: Path) -> Iterator[tuple[str, str]]:
    """Each file's name, and the command that wrote it."""
    if summary := _json_with(folder / "metrics.json", "format", "stages", "record"):
        runs = [f"runs/{stage['name']}.trec" for stage in summary["stages"]]
        others = ["queries.json", "comparison.png", "report.html"]
        others += [run for run in runs if _is_numbered_as_written(folder / run)]
        yield from _written_with(folder, "metrics.json", others, "evaluate")
        if _has_the_grades_of(folder / "qrels.txt", folder / "queries.json"):
            yield "qrels.txt", "evaluate"
    if _json_with(folder / "sweep.json", "rows", "best", "protocol", "notes"):
        yield from _written_with(folder, "sweep.json", ["sweep.png"], "sweep")
    if card := _json_with(folder / "model" / "card.json", "trained_queries"):
        model = [path.relative_to(folder).as_posix() for path in folder.glob("model/**/*")]
        text = ["card.md"] if _begins_and_ends_as_written(folder / "card.md", card) else []
        yield from _written_with(folder, "model/card.json", [*text, *model], "train")
    if (settings := folder / "esstack.toml").is_file():
        header, _, body = settings.read_text("utf-8", "replace").partition("\n")
        if header + "\n" == SETTINGS_HEADER.format(fingerprint(body)):
            yield settings.name, "tune"


def _written_with(folder: Path, main: str, others: Iterable[str], command: str) -> Iterator[tuple[str, str]]:
    """A file that is newer than the main one has been edited. An older one may be too, as a copy resets times."""
    latest = (folder / main).stat().st_mtime + SECONDS_TO_WRITE
    for name in (main, *others):
        if (folder / name).is_file() and (folder / name).stat().st_mtime <= latest:
            yield name, command


def _has_the_grades_of(qrels: Path, queries: Path) -> bool:
    grades = [
        [entry["query"]["id"], "0", product, f"{grade:g}"]
        for entry in _json_with(queries, "labels", "queries").get("queries", ())
        for product, grade in entry["query"]["grades"]
    ]
    return bool(grades) and grades == [list(map(unquote, line.split())) for line in _lines(qrels)]


def _is_numbered_as_written(run: Path) -> bool:
    """Each query's ranks count up from 1 and its scores down to 1, until a hit is added, removed or moved."""
    numbers = defaultdict(list)
    for fields in map(str.split, filter(None, _lines(run))):
        numbers[tuple(fields[:1])].append(fields[3:5])
    return all(
        hits == [[str(above + 1), str(len(hits) - above)] for above in range(len(hits))]
        for hits in numbers.values()
    )


def _begins_and_ends_as_written(text: Path, card: dict[str, Any]) -> bool:
    lines = _lines(text) or [""]
    last = lines[-1]
    return lines[0] == f"Trained: {card.get('kind')}, on {card.get('index')}" and (
        f" {card.get('config')}" in last or last.startswith("An encoder belongs to the index")
    )


def _lines(file: Path) -> list[str]:
    return file.read_text("utf-8", "replace").splitlines() if file.is_file() else []


def _json_with(file: Path, *keys: str) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) and content.keys() >= set(keys) else {}
