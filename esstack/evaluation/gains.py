"""What each grade is worth, and from which grade a product counts as relevant."""

from collections.abc import Mapping
from dataclasses import dataclass

from esstack.core import Judgments
from esstack.core.errors import UsageError
from esstack.data.labels import ESCI_LABELS

OFFICIAL_ESCI_GAINS = {3.0: 1.0, 2.0: 0.1, 1.0: 0.01, 0.0: 0.0}
MAX_GRADES_LISTED = 8


@dataclass(frozen=True)
class Gains:
    by_grade: Mapping[float, float]
    """Best grade first. A negative grade means "not judged", as in TREC, and is not here."""
    lowest_relevant: float

    def __str__(self) -> str:
        if len(self.by_grade) > MAX_GRADES_LISTED and all(a == b for a, b in self.by_grade.items()):
            return "linear"
        return "/".join(f"{gain:g}" for gain in self.by_grade.values())


def grades_in(judgments: Judgments) -> list[float]:
    """Best first."""
    seen = {grade for query in judgments.queries for grade in query.grades.values() if grade >= 0}
    return sorted(seen | set(judgments.labels), reverse=True)


def choose_gains(
    judgments: Judgments, scheme: str | None = None, relevant_from: float | None = None
) -> Gains:
    """`scheme` is `linear` (the grade itself), `official` (ESCI's), `exponential`, or a list like `7/3/1/0`."""
    grades = grades_in(judgments)
    if scheme in (None, "linear"):
        by_grade = {grade: grade for grade in grades}
    elif scheme == "exponential" and max(grades, default=0) <= 10:
        by_grade = {grade: 2**grade - 1 for grade in grades}
    elif scheme == "official":
        if (judgments.labels or ESCI_LABELS) != ESCI_LABELS or not set(grades) <= set(ESCI_LABELS):
            raise UsageError("The official gains are ESCI's, and these judgments do not use its four labels.")
        by_grade = OFFICIAL_ESCI_GAINS
    else:
        by_grade = _parse(str(scheme), grades)
    worth_something = [
        grade for grade, gain in by_grade.items() if gain > 0 and grade >= (relevant_from or 0)
    ]
    if not worth_something:
        raise UsageError("No judged product counts as relevant, so every score would be 0. Check the grades.")
    return Gains(by_grade, min(worth_something))


def _parse(scheme: str, grades: list[float]) -> dict[float, float]:
    try:
        gains = [float(part) for part in scheme.replace(",", "/").split("/")]
        if gains != sorted(gains, reverse=True) or not all(0 <= gain <= 1e6 for gain in gains):
            raise ValueError
        return dict(zip(grades, gains, strict=True))
    except ValueError:
        listed = "/".join(f"{grade:g}" for grade in grades[:MAX_GRADES_LISTED])
        raise UsageError(
            f"Cannot use the gains '{scheme}'. Give linear, official, exponential (for grades up to 10), or "
            f"one falling number for each of the {len(grades)} grades, such as {listed}."
        ) from None
