"""Text to words, and words to stems."""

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
REMEMBERED_WORDS = 200_000

STOP_WORDS = {
    "en": "a an and are as at be but by for if in into is it no not of on or such that the their then there "
    "these they this to was will with",
    "es": "a al con de del el en es la las lo los o para por que se su un una y",
}
# Indexed, but a product need not have them to match.
FUNCTION_WORDS = {
    language: frozenset(words.split())
    for language, words in {
        "en": "from i me my you your s",
        "de": "am an auf aus bei das dem den der des die ein eine einem einen einer für fuer fur im in mit oder "
        "und von zu zum zur",
        "nl": "aan de een en het in met of op uit van voor",
        "fr": "a à au aux avec de des du en et la le les ou pour sur un une",
        "it": "a al con da dei del della di e i il in la le o per un una",
        "pt": "a as com da das de do dos e em o os ou para por um uma",
        "sv": "av en ett för i med och på till",
        "da": "af en et for i med og på til",
        "nb": "av en et for i med og på til",
        "no": "av en et for i med og på til",
    }.items()
}


def server_analyzer(language: str) -> dict[str, str | list[str]]:
    """With our stop words. The server's lists hold things that shops sell, such as "te" and "sobre"."""
    return {"type": LANGUAGE_NAMES[language], "stopwords": STOP_WORDS.get(language, "").split() or "_none_"}


def folded(text: str) -> str:
    """In lower case, and with one form of each character."""
    if text.isascii():
        return text.lower()
    # NFKC would glue a trademark sign to its brand as "tm", and turn an inch mark into two of feet.
    return unicodedata.normalize(
        "NFKC", text.replace("™", " ").replace("’", "'").replace("″", '"')
    ).casefold()


def words_in(folded_text: str) -> list[str]:
    return (ASCII_WORD if folded_text.isascii() else WORD).findall(folded_text)


def without_accents(word: str) -> str:
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word)))


@cache
def stemmer(language: str) -> Callable[[str], str]:
    """A function from a word to its terms, joined by spaces: none for a stop word, several for unspaced text."""
    name = LANGUAGE_NAMES.get(language, language)
    snowball = Stemmer.Stemmer(name, 0) if name in Stemmer.algorithms() else None
    stemming = threading.Lock()  # A stemmer keeps state.
    stop_words = frozenset(STOP_WORDS.get(language, "").split())

    def terms(word: str) -> str:
        if STARTS_UNSPACED.match(word):
            return " ".join(word[i : i + 2] for i in range(max(1, len(word) - 1)))
        if word in stop_words:
            return ""
        if language in ("fr", "it", "ca"):
            word = ELISION.sub("", word)
        # Accents go first: shoppers leave them out, and both spellings must reach one stem.
        word = without_accents(word)
        with stemming:
            return str(snowball.stemWord(word)) if snowball else word

    return terms


@cache
def python_analyzer(language: str) -> Callable[[str], str]:
    """A function from text to its stems, joined by spaces."""
    terms = lru_cache(maxsize=REMEMBERED_WORDS)(stemmer(language))
    return lambda text: " ".join(filter(None, map(terms, words_in(folded(text)))))


def needs_original_text(query: str, language: str) -> bool:
    """Analysis leaves nothing of "The The", and has only pairs where 傘 is one character."""
    return all(
        len(term) == 1 and STARTS_UNSPACED.match(term) for term in python_analyzer(language)(query).split()
    )
