"""Label words and their grades, and the gathering of judgments."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from esstack.errors import DataError
from esstack.progress import log
from esstack.records import JudgedQuery

ESCI_LABELS = {3.0: "Exact", 2.0: "Substitute", 1.0: "Complement", 0.0: "Irrelevant"}
WANDS_LABELS = {2.0: "Exact", 1.0: "Partial", 0.0: "Irrelevant"}


def grade_of(label: str | None, labels: Mapping[float, str], where: str) -> float:
    """A label may be spelled out or given by its first letter."""
    word = (label or "").strip().casefold()
    for grade, name in labels.items():
        if word in (name.casefold(), name[0].casefold()):
            return grade
    raise DataError(f"{where}: the label '{label}' is not one of {', '.join(labels.values())}.")


def gather(rows: Iterable[tuple[str, str, float]]) -> dict[str, dict[str, float]]:
    """Grades by query and product. Of a pair judged twice the higher grade counts, whatever the row order."""
    grades: defaultdict[str, dict[str, float]] = defaultdict(dict)
    disputed = set()
    for query, product, grade in rows:
        earlier = grades[query].setdefault(product, grade)
        if earlier != grade:
            disputed.add((query, product))
            grades[query][product] = max(earlier, grade)
    if disputed:
        log.info(
            "%d pairs were judged more than once with different grades; the higher counts.", len(disputed)
        )
    return dict(grades)


def sample_queries(queries: Sequence[JudgedQuery], size: int | None, seed: int) -> list[JudgedQuery]:
    """A seeded sample of the queries that have judgments, which does not depend on the file's order."""
    if size is None:
        return list(queries)
    judged = sorted((query for query in queries if query.grades), key=lambda query: query.id)
    if size > len(judged):
        log.info("Only %d judged queries are there, so all are kept.", len(judged))
    return sorted(random.Random(seed).sample(judged, min(size, len(judged))), key=lambda query: query.id)
