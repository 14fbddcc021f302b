"""How common a word is in its language at large, from wordfreq. This tells a rare word from a slip."""

import math
from collections.abc import Mapping
from functools import cache


@cache
def _frequencies(language: str) -> Mapping[str, float]:
    import wordfreq  # A fifth of a second, which a query without a doubtful word is spared.

    return wordfreq.get_frequency_dict(language) if language in wordfreq.available_languages() else {}


def zipf(word: str, language: str) -> float:
    """The logarithm of its count in a billion words; 0 if it is unknown."""
    frequency = _frequencies(language).get(word)
    return math.log10(frequency) + 9 if frequency else 0.0


def neighbours(word: str, language: str) -> set[str]:
    """The known words that one slip turns into this one."""
    known = _frequencies(language)
    letters = {*"abcdefghijklmnopqrstuvwxyz", *word, ""}
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    swapped = {left + right[1::-1] + right[2:] for left, right in cuts}
    changed = {left + new + right[skip:] for left, right in cuts for new in letters for skip in (0, 1)}
    return {other for other in swapped | changed if other in known} - {word}
