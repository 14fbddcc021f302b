"""The labels that the page shows, and the grades that people give there."""

from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import DataError, UsageError
from esstack.data.labels import ESCI_LABELS
from esstack.data.merging import QueryLookup, merge
from esstack.data.qrels_store import Label, QrelsStore
from esstack.evaluation.results import label_names


class Grading:
    def __init__(self, store: QrelsStore, known: Judgments | None) -> None:
        self._store, self._known = store, known or Judgments([], ESCI_LABELS)
        self.scale = label_names(self._known)
        self._read: tuple[object, QueryLookup] | None = None
        self._queries()  # A file of something else is refused before anyone grades.

    def grades(self, query: JudgedQuery) -> dict[str, float]:
        found = self._queries().find(query)
        return dict(found.grades) if found else {}

    def give(self, query: JudgedQuery, product: str, grade: float) -> None:
        if grade not in self.scale:
            raise UsageError(f"The grades are {', '.join(f'{known:g}' for known in self.scale)}.")
        self._store.add([Label(query, product, self._known.labels.get(grade, f"{grade:g}"))])

    def _queries(self) -> QueryLookup:
        version = self._store.version
        if self._read is None or self._read[0] != version:
            try:
                judgments = merge(self._known, self._store.judgments(self._known.labels))
            except DataError as error:  # Whoever is at the page must learn what to mend.
                raise UsageError(str(error)) from None
            self._read = version, QueryLookup(judgments.queries)
        return self._read[1]
