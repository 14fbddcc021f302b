"""What a sweep found."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from esstack.core.files import write_text
from esstack.core.frames import Record, Tabular, aligned, text_table

SWEEP_FILES = ROWS_FILE, CHART_FILE = "sweep.json", "sweep.png"

Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Sweep(Tabular):
    rows: list[Row]
    protocol: dict[str, Any]
    notes: list[str]
    best: Row | None = None

    def to_json(self) -> dict[str, Any]:
        return {"rows": self.rows, "best": self.best, "protocol": self.protocol, "notes": self.notes}

    def to_records(self) -> list[Record]:
        return self.rows

    def save(self, staging: Path, out: Path, figure: Figure) -> None:
        figure.savefig(staging / CHART_FILE, dpi=130)
        self.notes.append(f"Chart: {out / CHART_FILE}")
        write_text(staging / ROWS_FILE, json.dumps(self.to_json(), indent=2) + "\n")

    def __repr__(self) -> str:
        return "\n".join([aligned(text_table(self.rows), 2), "", *self.notes])
