"""One key for all the spellings of a value. Indices store these keys, so a change here is a new format."""

import re
import unicodedata
from functools import lru_cache

PATH_MARK = ">"
PATH_SEPARATOR = f" {PATH_MARK} "
SIGNS = re.compile("[™®©]")
LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
HYPHEN_IN_A_WORD = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
# A space between digits stays, or the size 1 1/2 would be 11/2.
IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")


@lru_cache(maxsize=50_000)
def value_key(value: str) -> str:
    """Without case, accents, spaces, hyphens and trademark signs. Other punctuation tells C from C++."""
    if not value.isascii():
        decomposed = unicodedata.normalize("NFKD", SIGNS.sub("", value)).casefold()
        value = unicodedata.normalize("NFC", LATIN_ACCENTS.sub("", decomposed))
    words = (HYPHEN_IN_A_WORD.sub("", value) if "-" in value else value).lower().split()
    return words[0] if len(words) == 1 else IDLE_SPACE.sub("", " ".join(words))


def path_parts(category: str) -> list[str]:
    return [part for part in map(str.strip, category.split(PATH_MARK)) if part] or [category]


@lru_cache(maxsize=10_000)
def lineage(category: str) -> tuple[str, ...]:
    """The paths of its ancestors from the top down, and then its own."""
    parts = path_parts(category)
    return tuple(PATH_SEPARATOR.join(parts[: depth + 1]) for depth in range(len(parts)))
