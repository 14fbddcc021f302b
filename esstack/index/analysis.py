"""Text to search terms: by the server's language analyzers or, where it has none, here."""

import re
import threading
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

import Stemmer

from esstack.core.languages import LANGUAGE_NAMES

# Scripts written without spaces (Thai, kana, Han) and Hangul are indexed as overlapping pairs.
UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
# `\w` leaves out combining marks, and so would cut Arabic, Hebrew and Indic words apart.
MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
LETTER = rf"(?:[^\W_{UNSPACED}]|[{MARKS}])"
WORD = re.compile(rf"[{UNSPACED}]+|{LETTER}+(?:(?:'|(?<=\d)[.,](?=\d)){LETTER}+)*")
ASCII_WORD = re.compile(r"[a-z0-9]+(?:(?:'|(?<=\d)[.,](?=\d))[a-z0-9]+)*")
STARTS_UNSPACED = re.compile(f"[{UNSPACED}]")
LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
ELISION = re.compile(r"^(?:[cdjlmnst]|qu|all|dall|dell|nell|sull|un)'")

STOP_WORDS = {
    "en": "a an and are as at be but by for if in into is it no not of on or such that the their then there "
    "these they this to was will with",
    "es": "a al con de del el en es la las lo los o para por que se su un una y",
}


def server_analyzer(language: str) -> dict[str, str | list[str]]:
    """With our stop words. The server's lists hold things that shops sell, such as "te" and "sobre"."""
    return {"type": LANGUAGE_NAMES[language], "stopwords": STOP_WORDS.get(language, "").split() or "_none_"}


@cache
def python_analyzer(language: str) -> Callable[[str], str]:
    """A function from text to its terms, joined by spaces."""
    name = LANGUAGE_NAMES.get(language, language)
    stemmer = Stemmer.Stemmer(name) if name in Stemmer.algorithms() else None
    stemming = threading.Lock()  # A stemmer keeps state.
    stop_words = frozenset(STOP_WORDS.get(language, "").split())

    @lru_cache(maxsize=200_000)
    def terms(word: str) -> str:
        if STARTS_UNSPACED.match(word):
            return " ".join(word[i : i + 2] for i in range(max(1, len(word) - 1)))
        if word in stop_words:
            return ""
        if language in ("fr", "it", "ca"):
            word = ELISION.sub("", word)
        # Accents go first: shoppers leave them out, and both spellings must reach one stem.
        word = unicodedata.normalize("NFC", LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word)))
        with stemming:
            return str(stemmer.stemWord(word)) if stemmer else word

    def analyze(text: str) -> str:
        if text.isascii():
            words = ASCII_WORD.findall(text.lower())
        else:
            # NFKC would glue a trademark sign to its brand as "tm".
            plain = unicodedata.normalize("NFKC", text.replace("™", " ").replace("’", "'"))
            words = WORD.findall(plain.casefold())
        return " ".join(filter(None, map(terms, words)))

    return analyze


def needs_original_text(query: str, language: str) -> bool:
    """Analysis leaves nothing of "The The", and has only pairs where 傘 is one character."""
    return all(
        len(term) == 1 and STARTS_UNSPACED.match(term) for term in python_analyzer(language)(query).split()
    )
