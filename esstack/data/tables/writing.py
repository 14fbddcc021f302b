"""CSV files that people open in a spreadsheet and give back."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from esstack.core.files import replacing

# A spreadsheet would run such a cell as a formula. The apostrophes are there to keep this reversible.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, *([defuse(cell) for cell in row] for row in rows)])


def defuse(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def restore(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text
