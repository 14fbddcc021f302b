"""Reads synonyms in Solr's format."""

import re
import unicodedata
from pathlib import Path

from esstack.core.errors import DataError
from esstack.data.tables.plain_lists import plain_rows
from esstack.data.tables.table import Dialect

MAX_RULES = 1_000_000
PHRASE_WORD = re.compile(r"\w+(?:\+\+|#)?|&")

Phrase = tuple[str, ...]


def phrase_of(text: str) -> Phrase:
    return tuple(PHRASE_WORD.findall(unicodedata.normalize("NFC", text).casefold()))


def read_synonyms(path: Path, dialect: Dialect) -> dict[Phrase, list[str]]:
    """What to search for in place of each phrase. `a, b` stand for each other; `a => b` replaces a."""
    meanings: dict[Phrase, dict[str, None]] = {}
    for number, cells in plain_rows(path, dialect):
        line = ",".join(cells)
        if number > MAX_RULES:
            raise DataError(f"{path.name} is over the limit of {MAX_RULES:,} lines.")
        if not line.strip(" \t,") or line.startswith("#"):
            continue
        line = re.sub(r"\s#\s.*", "", line)
        sides = [_entries(side) for side in re.split(r"(?<!\\)=>", line)]
        if (
            len(sides) > 2
            or not all(sides)
            or (len(sides[0]) == len(sides) == 1 and re.search("[;\t=|]", line))
        ):
            raise DataError(
                f"{path.name}, line {number} is no synonym rule. Write `tv, television` or `tv => television`."
            )
        for entry in sides[0]:
            meanings.setdefault(phrase_of(entry), {}).update(dict.fromkeys(sides[-1]))
    return {phrase: list(others) for phrase, others in meanings.items()}


def _entries(side: str) -> list[str]:
    parts = (" ".join(re.sub(r"\\(.)", r"\1", part).split()) for part in re.split(r"(?<!\\),", side))
    return [part for part in parts if phrase_of(part)]
