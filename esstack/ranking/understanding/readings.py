"""What else a typed word may stand for, and how unlikely that is. Odds are on Zipf's scale: powers of ten."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import OSA

from esstack.core import dictionary
from esstack.index.words.analysis import python_analyzer

TOKEN = re.compile(r"\w+(?:['’]\w+)*")
# A letter can be left out or swapped in one way, but mistyped or added in many.
COST_OF_OMISSION, COST_OF_WRONG_LETTER = 2.0, 3.0
NEXT_TO_ITS_NEIGHBOUR = 2.5
# Few long strings are near a word by chance.
UNKNOWN_WORD, UNKNOWN_PER_LETTER = 3.0, -0.4
KNOWN_WORD = 1.5
# wordfreq counts misspellings too, but hardly any this often.
REAL_WORD, FUNCTION_WORD = 2.0, 5.6
MOST_SLIPS = 6


@dataclass(frozen=True)
class Reading:
    typed: tuple[str, ...]
    """A word, or two neighbours."""
    meant: str
    kind: Literal["as typed", "spacing", "two words", "completion", "slip"]
    """`spacing` is how some product has it; `two words` may stand apart."""

    @property
    def is_guess(self) -> bool:
        return self.kind in ("two words", "slip")

    @property
    def cost(self) -> float:
        if self.kind == "as typed":  # Models read the catalogue's own spelling better.
            return COST_OF_OMISSION
        return slip_cost(self.typed[0], self.meant) if self.is_guess else 0.0

    @property
    def note(self) -> str:
        pattern = "Corrected '{}' to '{}'." if self.is_guess else "Read '{}' as '{}'."
        return pattern.format(" ".join(self.typed), self.meant)


def typed_words(text: str) -> list[str]:
    return [word.lower() for word in TOKEN.findall(text)]


def slips(word: str, near: set[str], language: str) -> list[Reading]:
    stem = python_analyzer(language)
    if dictionary.zipf(word, language) >= REAL_WORD and stem(word) in map(stem, near):
        return []  # Only another form of it, which retrieval finds as it is.
    ranked = sorted(
        (other for other in near if other.replace("'", "").isalpha() and other != word),
        key=lambda other: (slip_cost(word, other), -dictionary.zipf(other, language), other),
    )
    return [Reading((word,), other, "slip") for other in ranked[:MOST_SLIPS]]


def slip_cost(typed: str, meant: str) -> float:
    edits = OSA.distance(typed, meant)
    easy = set(typed) <= set(meant) and (len(typed) != len(meant) or sorted(typed) == sorted(meant))
    return edits * (COST_OF_OMISSION if easy else COST_OF_WRONG_LETTER)


def odds_as_typed(word: str, language: str, fit: float) -> float:
    """Of a word that the catalogue lacks. A real one stands, unless a product has the phrase that a guess makes."""
    zipf = dictionary.zipf(word, language)
    if zipf >= REAL_WORD and fit < NEXT_TO_ITS_NEIGHBOUR:
        return math.inf
    if not zipf:
        return UNKNOWN_WORD + UNKNOWN_PER_LETTER * len(word)
    return zipf + (KNOWN_WORD if zipf >= REAL_WORD else 0)
