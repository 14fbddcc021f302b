"""Takes queries and prose out of a model's free text, which is no more trusted than a document."""

import re

from esstack.models.llm.product_text import as_data
from esstack.models.llm.thoughts import without_thoughts

QUERY_WORDS = 40
LIST_MARK = re.compile(
    r"^\s*(?:[-•]\s+|\d{1,2}[.)]\s+)?(?:(?:search )?(?:query|parts?)(?: \d)?:)?", re.IGNORECASE
)
QUOTED = re.compile(r'["“](.+)["”]')  # From the start only: a quote elsewhere may mean inches.
EMPHASIS = str.maketrans("", "", "*`")
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
"""In Japanese and Chinese, each character."""


def words_of(text: str) -> tuple[str, ...]:
    return tuple(WORD.findall(text.casefold()))


def prose_in(reply: str, words: int) -> str | None:
    text = as_data(without_thoughts(reply).translate(EMPHASIS), words)
    return text if words_of(text) else None


def queries_in(reply: str) -> list[str]:
    """One for each line or semicolon, without headings, list marks, quotes and repeats."""
    queries: dict[tuple[str, ...], str] = {}
    for line in re.split(r"[;\n]", without_thoughts(reply).translate(EMPHASIS)):
        query = as_data(LIST_MARK.sub("", line), QUERY_WORDS).strip()
        if quoted := QUOTED.match(query):
            query = quoted[1]
        if words_of(query) and not line.rstrip().endswith(":"):
            queries.setdefault(words_of(query), query)
    return list(queries.values())
