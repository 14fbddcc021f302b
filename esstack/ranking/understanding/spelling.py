"""Reads a query in the catalogue's own words: respaced, completed or corrected, where that is likelier."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from esstack.core import Request, dictionary
from esstack.core.languages import language_of
from esstack.index.requests import Json
from esstack.index.search_index import SearchIndex
from esstack.index.vocabulary import Signs, Vocabulary
from esstack.index.words.analysis import STARTS_UNSPACED
from esstack.index.words.codes import squeezed
from esstack.ranking.understanding.base import QueryRewriter
from esstack.ranking.understanding.completion import completions
from esstack.ranking.understanding.readings import (
    FUNCTION_WORD,
    NEXT_TO_ITS_NEIGHBOUR,
    TOKEN,
    Reading,
    odds_as_typed,
    slips,
    typed_words,
)
from esstack.ranking.understanding.spacing import cuts, joins, model_names, respacings

SHORTEST, LONGEST, SHORTEST_FOR_TWO_EDITS = 3, 30, 7
MOST_DOUBTS, MOST_CONTEXT = 6, 6
REMEMBERED_WORDS = 100_000
# On Zipf's scale, where a word that occurs once in a billion has 0.
IN_EVERY_PRODUCT = 6.0
IN_A_TITLE, WITH_THE_OTHER_WORDS, IS_A_KIND = 1.0, 1.0, 1.0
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
        vocabulary = Vocabulary(self.index, request)
        rare, (last, longer) = self._rare(vocabulary), completions(vocabulary)
        readings = self._readings(vocabulary, rare)
        if last not in self.exempt:
            readings.setdefault(last, []).extend(Reading((last,), word, "completion") for word in longer)
        likeliest = self._likeliest(vocabulary, readings, rare)
        unread = [word for word in readings if word in rare and word not in likeliest]
        chosen = [
            *joins(vocabulary),
            *model_names(vocabulary),
            *likeliest.values(),
            *cuts(vocabulary, unread),
        ]
        text, notes = request.text, list[str]()
        for reading in sorted(chosen, key=lambda reading: -len(reading.typed)):
            if (changed := _replaced(text, reading)) != text:
                text, notes = changed, [*notes, reading.note]
        if not notes or self._is_code(vocabulary):
            return request
        return self.changed(request, " ".join(notes), text=text)

    def _is_code(self, vocabulary: Vocabulary) -> bool:
        """Typed with spaces, as "kt ins114 dre"."""
        code, locale = squeezed(vocabulary.request.text), vocabulary.request.locale
        return any(map(str.isdigit, code)) and any(vocabulary.count([self.index.with_code(code, locale)], 1))

    def _rare(self, vocabulary: Vocabulary) -> dict[str, int]:
        """With their counts. None is in doubt if some product has all of the query's words."""
        text, language = vocabulary.request.text, vocabulary.language
        doubtful = [
            w for w in plain_words(text) if (language, w) not in self._trusted and w not in self.exempt
        ]
        trusted_from = int(self._products * RAREST_TRUSTED_SHARE) + 1
        whole = [text] * (trusted_from > 1 and bool(doubtful))
        counts = vocabulary.count(list(map(vocabulary.having, [*doubtful, *whole])), trusted_from)
        if len(self._trusted) > REMEMBERED_WORDS:
            self._trusted = set()
        found = dict(zip(doubtful, counts, strict=False))
        self._trusted.update((language, word) for word, count in found.items() if count >= trusted_from)
        return {} if whole and counts[-1] else {w: n for w, n in found.items() if n < trusted_from}

    def _readings(self, vocabulary: Vocabulary, rare: Collection[str]) -> dict[str, list[Reading]]:
        language, typed = vocabulary.language, typed_words(vocabulary.request.text)
        doubts = sorted(rare, key=lambda word: dictionary.zipf(word, language))[:MOST_DOUBTS]
        if self.index.keeps_words_whole:
            near = vocabulary.near(doubts, [1 + (len(word) >= SHORTEST_FOR_TWO_EDITS) for word in doubts])
        else:  # Its terms may be stems, which are no use in a query.
            near = [dictionary.neighbours(word, language) for word in doubts]
        return {
            word: [
                *respacings(word, typed, language),
                *slips(word, own, language),
                Reading((word,), word, "as typed"),
            ]
            for word, own in zip(doubts, near, strict=True)
        }

    def _likeliest(
        self, vocabulary: Vocabulary, readings: Mapping[str, Sequence[Reading]], rare: Mapping[str, int]
    ) -> dict[str, Reading]:
        """For the words that have a likely one."""
        language, typed = vocabulary.language, typed_words(vocabulary.request.text)
        if not (pairs := [(word, reading) for word, own in readings.items() for reading in own]):
            return {}
        others = [
            word for word in typed if word not in rare and dictionary.zipf(word, language) < FUNCTION_WORD
        ]
        context = sorted(others, key=lambda word: dictionary.zipf(word, language))[:MOST_CONTEXT]
        asked = [(_having(vocabulary, r), _signs(vocabulary, typed, r, context)) for _, r in pairs]
        likely: dict[str, list[tuple[float, Reading]]] = {}
        for (word, reading), found in zip(pairs, vocabulary.presence(asked), strict=True):
            if found.products > (OUTNUMBERED * rare[word] if reading.is_guess else 0):
                odds = (
                    IN_EVERY_PRODUCT + math.log10(found.products / self._products) + found.fit - reading.cost
                )
                if not reading.is_guess or odds > odds_as_typed(word, language, found.fit):
                    likely.setdefault(word, []).append((odds, reading))
        return {word: _best(own) for word, own in likely.items()}


def _best(likely: Sequence[tuple[float, Reading]]) -> Reading:
    """A word that the catalogue has in some form is no typing error, and one that can go on has no letter too many."""
    kinds = {reading.kind for _, reading in likely}

    def is_ruled_out(reading: Reading) -> bool:
        is_shorter = "completion" in kinds and reading.typed[0].startswith(reading.meant)
        return reading.kind == "slip" and (is_shorter or not kinds.isdisjoint({"as typed", "spacing"}))

    return max((pair for pair in likely if not is_ruled_out(pair[1])), key=lambda pair: pair[0])[1]


def _having(vocabulary: Vocabulary, reading: Reading) -> Json:
    if reading.kind == "as typed":  # As a part of a compound, say, or without its accents.
        return vocabulary.in_any_form(reading.meant)
    if reading.kind == "two words":
        return vocabulary.having(reading.meant)
    if reading.kind == "completion":
        return vocabulary.named(reading.meant)
    return vocabulary.phrase(reading.meant)


def _signs(vocabulary: Vocabulary, typed: Sequence[str], reading: Reading, context: Sequence[str]) -> Signs:
    """What in a product would speak for the reading, and how strongly."""
    # A completed word is the last, and may be only a part of its token.
    first, meant = (
        len(typed) - 1 if reading.kind == "completion" else typed.index(reading.typed[0]),
        reading.meant,
    )
    context = [word for word in context if word not in reading.typed]
    pairs = [f"{left} {meant}" for left in typed[:first][-1:] if left in context]
    pairs += [f"{meant} {right}" for right in typed[first + len(reading.typed) :][:1] if right in context]
    index, locale = vocabulary.index, vocabulary.request.locale
    # "char" is a charger before it is a charge.
    kinds = index.words_of(meant, locale) if reading.kind == "completion" else []
    return [
        (vocabulary.phrase(meant, in_title=True), IN_A_TITLE),
        *((index.of_kind(word, locale), IS_A_KIND) for word in kinds),
        *((vocabulary.having(other), WITH_THE_OTHER_WORDS / len(context)) for other in context),
        *((vocabulary.phrase(pair), NEXT_TO_ITS_NEIGHBOUR) for pair in pairs),
    ]


def _replaced(text: str, reading: Reading) -> str:
    if reading.kind == "as typed":
        return text
    words = r"[\s-]+".join(map(re.escape, reading.typed))
    return re.sub(rf"(?<![\w'’]){words}(?![\w'’])", lambda _: reading.meant, text, flags=re.IGNORECASE)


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
