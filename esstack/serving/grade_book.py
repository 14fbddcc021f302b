"""The labels that the page shows, and the grades that people give there."""

import threading
from pathlib import Path

from esstack.data.judgment_files import read_judgments
from esstack.data.labels import ESCI_LABELS
from esstack.data.tables.table import Dialect
from esstack.data.tables.writing import write_csv
from esstack.errors import UsageError
from esstack.evaluation.results import label_names
from esstack.records import Judgments

HEADER = ("query", "product_id", "grade")


class GradeBook:
    def __init__(self, path: Path, known: Judgments | None) -> None:
        self.path, self._lock = path, threading.Lock()
        self.scale = label_names(known) if known else ESCI_LABELS
        self._named = known is None or bool(known.labels)
        self._known = {_key(q.text): q.grades for q in (known.queries if known else ()) if not q.filters}
        self._given: dict[str, dict[str, float]] = {}
        if path.exists():
            if path.read_text("utf-8-sig", "replace").splitlines()[:1] != [",".join(HEADER)]:
                raise UsageError(
                    f"{path} is not a file of grades from this page. Name another with --grades."
                )
            saved = read_judgments([path], Dialect(), labels=known.labels if known else ESCI_LABELS)
            self._given = {_key(query.text): dict(query.grades) for query in saved.queries}

    def grades(self, query: str) -> dict[str, float]:
        return {**self._known.get(_key(query), {}), **self._given.get(_key(query), {})}

    def give(self, query: str, product: str, grade: float) -> None:
        if grade not in self.scale:
            raise UsageError(f"The grades are {', '.join(f'{known:g}' for known in self.scale)}.")
        with self._lock:
            self._given.setdefault(_key(query), {})[product] = grade
            rows = [
                (text, id, self.scale.get(given, given) if self._named else given)
                for text, grades in self._given.items()
                for id, given in grades.items()
            ]
            write_csv(self.path, HEADER, rows)


def _key(query: str) -> str:
    return " ".join(query.lower().split())
