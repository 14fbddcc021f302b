"""Label words and their grades, and the gathering of judgments."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median_high

from esstack.core import JudgedQuery
from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.values import number_readings

MODEL_COLUMN = "labelled_by_model"
"""In a table of judgments, names the model that gave a row's grade. Empty means that a person did."""
MODEL_GRADE_COLUMN = "model_grade"
JURY_SEPARATOR = " + "

ESCI_LABELS = {3.0: "Exact", 2.0: "Substitute", 1.0: "Complement", 0.0: "Irrelevant"}
WANDS_LABELS = {2.0: "Exact", 1.0: "Partial", 0.0: "Irrelevant"}
SCALES = [
    ESCI_LABELS,
    WANDS_LABELS,
    *(
        {float(grade): name for grade, name in reversed(list(enumerate(names.split(", "))))}
        for names in (
            "Poor, Fair, Good, Perfect",
            "Bad, Fair, Good, Excellent, Perfect",
            "Not relevant, Relevant",
            "Not relevant, Relevant, Highly relevant",
            "Not relevant, Partially relevant, Relevant, Highly relevant",
        )
    ),
]
SYNONYMS = {
    "Not relevant": ("irrelevant", "non-relevant", "no", "false"),
    "Irrelevant": ("not relevant", "i"),
    "Relevant": ("yes", "true"),
    "Partially relevant": ("somewhat relevant",),
    "Exact": ("e",),
    "Substitute": ("s",),
    "Complement": ("c",),
}


def label_grades(labels: Mapping[float, str]) -> dict[str, float]:
    """The grade of every spelling, in lower case."""
    return {word: grade for grade, name in labels.items() for word in (name.lower(), *SYNONYMS.get(name, ()))}


def grade_reader(labels: Mapping[float, str]) -> Callable[[str | None, str], float]:
    grades = label_grades(labels)

    def grade_of(label: str | None, where: str) -> float:
        if (grade := grades.get((label or "").strip().lower())) is None:
            raise DataError(f"{where}: the label '{label}' is not one of {', '.join(labels.values())}.")
        return grade

    return grade_of


esci_grade, wands_grade = grade_reader(ESCI_LABELS), grade_reader(WANDS_LABELS)


def gather(rows: Iterable[tuple[str, str, float]]) -> dict[str, dict[str, float]]:
    """Grades by query and product, from one source. Several grades for a pair are those of several raters."""
    grades: defaultdict[str, dict[str, float]] = defaultdict(dict)
    repeated: dict[tuple[str, str], list[float]] = {}
    for query, product, grade in rows:
        if product in grades[query]:
            repeated.setdefault((query, product), [grades[query][product]]).append(grade)
        grades[query][product] = grade
    for (query, product), given in repeated.items():
        # Unlike a mean, this stays on the scale. A negative grade means "not judged", and casts no vote.
        grades[query][product] = median_high([grade for grade in given if grade >= 0] or given)
    if disputed := sum(len(set(given)) > 1 for given in repeated.values()):
        log.info("%d pairs have several grades; the median counts, or the higher of two.", disputed)
    return dict(grades)


def labelled_by(model: str, grade: str, model_grade: str) -> str:
    """The model that gave a row's grade, or "" for a person. Changing a model's grade makes it a person's."""
    return model if not model_grade or is_same_grade(grade, model_grade) else ""


def is_same_grade(one: str, other: str) -> bool:
    """However a spreadsheet has spelt them."""
    numbers = set(number_readings(one).values()) & set(number_readings(other).values())
    return bool(numbers) or one.casefold() == other.casefold()


def model_labels(queries: Iterable[JudgedQuery]) -> dict[str, int]:
    """How many labels each model or jury gave."""
    return dict(Counter(model for query in queries for model in query.by_model.values()))


def is_among(model: str, juries: Iterable[str]) -> bool:
    """By name, whichever back end serves it: `ollama:qwen3:4b` is `openai:Qwen/Qwen3-4B`."""

    def name(spec: str) -> str:
        return re.sub(r":latest$|[\W_]", "", spec.partition(":")[2].rstrip("/").rpartition("/")[2].lower())

    return any(name(model) == name(juror) for jury in juries for juror in jury.split(JURY_SEPARATOR))


def sample_queries(queries: Sequence[JudgedQuery], size: int | None, seed: int) -> list[JudgedQuery]:
    """A seeded sample of the queries that have judgments, which does not depend on the file's order."""
    if size is None:
        return list(queries)
    judged = sorted((query for query in queries if query.grades), key=lambda query: query.id)
    if size > len(judged):
        log.info("Only %d judged queries are there, so all are kept.", len(judged))
    return sorted(random.Random(seed).sample(judged, min(size, len(judged))), key=lambda query: query.id)


def shuffled(queries: Iterable[JudgedQuery], seed: int) -> list[JudgedQuery]:
    """Any first part is a fair sample, whatever the order of the file."""
    ordered = sorted(queries, key=lambda query: query.id)
    return random.Random(seed).sample(ordered, len(ordered))
