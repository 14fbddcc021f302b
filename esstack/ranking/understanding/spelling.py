"""Corrects typing errors to the catalogue's own words, where a slip is likelier than the word as typed."""

import math
import re
from collections.abc import Collection, Sequence
from functools import cached_property

from rapidfuzz.distance import OSA

from esstack.core import Request, dictionary
from esstack.core.languages import language_of
from esstack.index.analysis import STARTS_UNSPACED, python_analyzer
from esstack.index.requests import Json
from esstack.index.search_index import SearchIndex
from esstack.index.vocabulary import Vocabulary
from esstack.ranking.understanding.base import QueryRewriter

TOKEN = re.compile(r"\w+(?:['’]\w+)*")
SHORTEST, LONGEST, SHORTEST_FOR_TWO_EDITS = 3, 30, 7
MOST_DOUBTS, MOST_CANDIDATES, MOST_CONTEXT = 6, 6, 6
REMEMBERED_WORDS = 100_000

# Odds are in Zipf's scale: powers of ten, where a word that occurs once in a billion has 0.
IN_EVERY_PRODUCT = 6.0
# A letter can be left out or swapped in one way, but mistyped or added in many.
COST_OF_OMISSION, COST_OF_WRONG_LETTER = 2.0, 3.0
IN_A_TITLE, WITH_THE_OTHER_WORDS, NEXT_TO_ITS_NEIGHBOUR = 1.0, 1.0, 2.5
# Few long strings are near a word by chance.
UNKNOWN_WORD, UNKNOWN_PER_LETTER = 3.0, -0.4
KNOWN_WORD = 1.5
# wordfreq counts misspellings too, but hardly any this often.
REAL_WORD, FUNCTION_WORD = 2.0, 5.6
# A large catalogue has typing errors of its own.
RAREST_TRUSTED_SHARE = 1 / 20_000
OUTNUMBERED = 1000


class Spelling(QueryRewriter):
    name = "spelling"

    def __init__(self, index: SearchIndex, exempt: Collection[str] = ()) -> None:
        super().__init__(index.key, sorted(exempt))
        self.index, self.exempt = index, exempt
        self._trusted: set[tuple[str, str]] = set()

    @cached_property
    def _products(self) -> int:
        return max(self.index.count(), 1)

    def warm_up(self) -> None:
        for locale in self.index.locales:
            dictionary.zipf("", language_of(locale))

    def understand(self, request: Request) -> Request:
        language = language_of(request.locale or self.index.locales[0])
        doubtful = [
            word
            for word in plain_words(request.text)
            if (language, word) not in self._trusted and word not in self.exempt
        ]
        if not doubtful or not (rare := self._rare(request, doubtful, language)):
            return request
        corrections = self._corrections(request, rare, language)
        if not corrections:
            return request
        text = TOKEN.sub(lambda match: corrections.get(match[0].lower(), match[0]), request.text)
        note = ", ".join(f"'{typed}' to '{meant}'" for typed, meant in corrections.items())
        return self.changed(request, f"Corrected {note}.", text=text)

    def _rare(self, request: Request, doubtful: Sequence[str], language: str) -> dict[str, int]:
        """With their counts. None is in doubt if some product has all of the query's words."""
        trusted_from = int(self._products * RAREST_TRUSTED_SHARE) + 1
        whole = [request.text] * (trusted_from > 1)
        counts = Vocabulary(self.index, request).count([*doubtful, *whole], trusted_from)
        if len(self._trusted) > REMEMBERED_WORDS:
            self._trusted = set()
        found = dict(zip(doubtful, counts, strict=False))
        self._trusted.update((language, word) for word, count in found.items() if count >= trusted_from)
        return {} if whole and counts[-1] else {w: n for w, n in found.items() if n < trusted_from}

    def _corrections(self, request: Request, rare: dict[str, int], language: str) -> dict[str, str]:
        words, typed = Vocabulary(self.index, request), TOKEN.findall(request.text.lower())
        doubts = sorted(rare, key=lambda word: dictionary.zipf(word, language))[:MOST_DOUBTS]
        others = [
            word for word in typed if word not in rare and dictionary.zipf(word, language) < FUNCTION_WORD
        ]
        context = sorted(others, key=lambda word: dictionary.zipf(word, language))[:MOST_CONTEXT]
        pairs = [
            (word, candidate)
            for word, near in zip(doubts, self._near(words, doubts, language), strict=True)
            for candidate in _likeliest(word, near, language)
        ]
        presences = words.presence([(new, _signs(words, typed, old, new, context)) for old, new in pairs])
        best: dict[str, tuple[float, str]] = {}
        for (word, candidate), found in zip(pairs, presences, strict=True):
            if found.products > OUTNUMBERED * rare[word]:
                usual = IN_EVERY_PRODUCT + math.log10(found.products / self._products)
                odds = usual + found.fit - slip_cost(word, candidate)
                if odds > best.get(word, (_odds_as_typed(word, language, found.fit),))[0]:
                    best[word] = odds, candidate
        return {word: candidate for word, (_, candidate) in best.items()}

    def _near(self, words: Vocabulary, typed: Sequence[str], language: str) -> list[set[str]]:
        if not self.index.keeps_words_whole:  # Its terms may be stems, which are no use in a query.
            return [dictionary.neighbours(word, language) for word in typed]
        return words.near(typed, [1 + (len(word) >= SHORTEST_FOR_TWO_EDITS) for word in typed])


def slip_cost(typed: str, meant: str) -> float:
    edits = OSA.distance(typed, meant)
    easy = set(typed) <= set(meant) and (len(typed) != len(meant) or sorted(typed) == sorted(meant))
    return edits * (COST_OF_OMISSION if easy else COST_OF_WRONG_LETTER)


def _odds_as_typed(word: str, language: str, fit: float) -> float:
    """A real word stands, unless the catalogue has the very phrase that a correction would make."""
    zipf = dictionary.zipf(word, language)
    if zipf >= REAL_WORD and fit < NEXT_TO_ITS_NEIGHBOUR:
        return math.inf
    if not zipf:
        return UNKNOWN_WORD + UNKNOWN_PER_LETTER * len(word)
    return zipf + (KNOWN_WORD if zipf >= REAL_WORD else 0)


def _signs(
    words: Vocabulary, typed: Sequence[str], word: str, candidate: str, context: Sequence[str]
) -> list[tuple[Json, float]]:
    """What in a product would speak for the candidate, and how strongly."""
    at = typed.index(word)
    pairs = [f"{left} {candidate}" for left in typed[:at][-1:] if left in context]
    pairs += [f"{candidate} {right}" for right in typed[at + 1 : at + 2] if right in context]
    return [
        (words.phrase(candidate, in_title=True), IN_A_TITLE),
        *((words.having(other), WITH_THE_OTHER_WORDS / len(context)) for other in context),
        *((words.phrase(pair), NEXT_TO_ITS_NEIGHBOUR) for pair in pairs),
    ]


def plain_words(text: str) -> list[str]:
    """Those that may be corrected: not a part of a code or an address, and not an abbreviation in capitals."""
    return list(
        dict.fromkeys(
            word.lower()
            for chunk in text.split()
            if not re.search(r"[\d@_]|\w\.\w", chunk)
            for word in TOKEN.findall(chunk)
            if word.isalpha() and SHORTEST <= len(word) <= LONGEST and not STARTS_UNSPACED.search(word)
            if text.isupper() or not word.isupper()
        )
    )


def _likeliest(word: str, near: set[str], language: str) -> list[str]:
    """Other words, and this one cut in two."""
    halves = [
        f"{word[:at]} {word[at:]}"
        for at in range(2, len(word) - 1)
        if min(dictionary.zipf(word[:at], language), dictionary.zipf(word[at:], language)) > 2.5
    ]
    stem = python_analyzer(language)
    if dictionary.zipf(word, language) >= REAL_WORD and stem(word) in map(stem, near):
        return []  # Only another form of it, which retrieval finds as it is.
    ranked = sorted(
        (other for other in near if other.replace("'", "").isalpha() and other != word),
        key=lambda other: (slip_cost(word, other), -dictionary.zipf(other, language), other),
    )
    return [*ranked[:MOST_CANDIDATES], *halves[:3]]
