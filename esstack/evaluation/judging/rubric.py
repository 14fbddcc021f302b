"""What the judge is told: the labels, what each means, and examples."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from esstack.core import Judgments, TextKind
from esstack.core.errors import DataError, UsageError
from esstack.core.files import fingerprint
from esstack.data.labels import SCALES
from esstack.evaluation.gains import grades_in
from esstack.evaluation.pairs_to_label import scale_of

FOLDER = Path(__file__).parent / "rubrics"
BY_TOP_GRADE: dict[TextKind, dict[float, str]] = {
    "products": {3: "esci", 1: "binary", 2: "wands", 4: "five"},
    "passages": {2: "passages", 1: "binary", 3: "esci", 4: "five"},
}
"""The first serves where there are no judgments to match."""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, str_min_length=1)


class RubricLabel(_Strict):
    grade: int = Field(ge=0, le=100)
    name: str = Field(max_length=40, pattern=r"^\w[\w -]*$")
    meaning: str


class RubricExample(_Strict):
    query: str
    text: str
    label: str


class Rubric(_Strict):
    task: str
    item: str = "Product"
    labels: list[RubricLabel] = Field(min_length=2, max_length=11)
    examples: list[RubricExample] = Field(default_factory=list)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len({label.name.casefold() for label in self.labels}) == len(self.names) == len(self.labels):
            raise ValueError("each label needs a name and a grade of its own")
        if strangers := [each.label for each in self.examples if each.label not in self.names.values()]:
            raise ValueError(f"an example has the label '{strangers[0]}', which is not among the labels")
        return self

    @classmethod
    def load(cls, path: Path) -> "Rubric":
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except ValidationError as error:
            fault = error.errors()[0]
            where = " ".join(str(part + 1) if isinstance(part, int) else part for part in fault["loc"])
            cause = ": ".join(filter(None, [where, fault["msg"].removeprefix("Value error, ")]))
        except (OSError, ValueError) as error:
            cause = str(error)
        raise DataError(
            f"{path} is no rubric: {cause}. `esstack judge --write-rubric FILE` gives one to edit."
        )

    @property
    def names(self) -> dict[float, str]:
        """By grade, best first."""
        return {float(label.grade): label.name for label in sorted(self.labels, key=lambda each: -each.grade)}

    @property
    def version(self) -> str:
        # The letter keeps a spreadsheet from taking it for a number.
        return f"r{fingerprint(self.model_dump())[:8]}"

    def words(self, base: Judgments | None) -> Mapping[float, str]:
        """How to spell grades so that they read back beside `base`. Empty means as numbers."""
        if base:
            return base.labels
        return self.names if self.names in SCALES else {}

    def check_scale(self, base: Judgments, *, whole: bool) -> None:
        """Without `whole`, `base` is a sample, which may lack the top grade."""
        theirs, ours = grades_in(base), list(self.names)
        numbers_fit = theirs[0] == ours[0] or (theirs[0] < ours[0] and not whole)
        if not (theirs == ours if base.labels else numbers_fit):
            raise UsageError(
                f"The rubric's grades are {', '.join(f'{grade:g}' for grade in ours)}, but {base.origin} uses "
                f"{scale_of(base)}. Give a --rubric on that scale."
            )


def built_in(base: Judgments | None, kind: TextKind) -> Path:
    """The rubric on the scale of the judgments that its labels will join."""
    names = BY_TOP_GRADE[kind]
    top = max(grades_in(base), default=0) if base else next(iter(names))
    if base and top not in names:
        raise UsageError(
            f"No built-in rubric has the grades of {base.origin} ({scale_of(base)}). Write one with "
            "`esstack judge --write-rubric rubric.toml`, edit it, and pass it as --rubric."
        )
    return FOLDER / f"{names[top]}.toml"
