"""Tells esstack's files by their content, in a folder with no manifest: 0.2.0 wrote none, and a copy may lack it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from esstack.files import fingerprint

SETTINGS_HEADER = "# Written by esstack ({}). Use it with --config. It holds no password or key.\n"
SECONDS_TO_WRITE = 60


def recognised_files(folder: Path) -> Iterator[tuple[str, str]]:
    """Each file's name, and the command that wrote it."""
    if summary := _json_with(folder / "metrics.json", "format", "stages", "record"):
        runs = [f"runs/{stage['name']}.trec" for stage in summary["stages"]]
        others = ["qrels.txt", "queries.json", "comparison.png", "report.html", *runs]
        yield from _written_with(folder, "metrics.json", others, "evaluate")
    if _json_with(folder / "sweep.json", "rows", "best", "protocol", "notes"):
        yield from _written_with(folder, "sweep.json", ["sweep.png"], "sweep")
    if _json_with(folder / "model" / "card.json", "trained_queries"):
        model = [path.relative_to(folder).as_posix() for path in folder.glob("model/**/*")]
        yield from _written_with(folder, "model/card.json", ["card.md", *model], "train")
    if (settings := folder / "esstack.toml").is_file():
        header, _, body = settings.read_text("utf-8", "replace").partition("\n")
        if header + "\n" == SETTINGS_HEADER.format(fingerprint(body)):
            yield settings.name, "tune"


def _written_with(folder: Path, main: str, others: Iterable[str], command: str) -> Iterator[tuple[str, str]]:
    """A file that is newer than the main one has been edited."""
    latest = (folder / main).stat().st_mtime + SECONDS_TO_WRITE
    for name in (main, *others):
        if (folder / name).is_file() and (folder / name).stat().st_mtime <= latest:
            yield name, command


def _json_with(file: Path, *keys: str) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) and content.keys() >= set(keys) else {}
