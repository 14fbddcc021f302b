"""Finds the short queries that finish a shopper's text, in the names of products. Pure functions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import takewhile, zip_longest
from operator import itemgetter

from rapidfuzz.distance import OSA

from esstack.index.analysis import LATIN_ACCENT, LETTER, STARTS_UNSPACED, STOP_WORDS, UNSPACED, python_analyzer

Words = tuple[str, ...]
"""In lower case. A word keeps the hyphen that joins it to the next."""
Texts = tuple[str, ...]

WORD = re.compile(
    rf"[{UNSPACED}]+|{LETTER}+(?:(?:['&]|(?<=\d)[.,/](?=\d)){LETTER}+)*(?:-(?={LETTER})|\++(?!\w))?"
)
TOKEN = re.compile(rf"({WORD.pattern})|[^\s\"']")
CONNECTIVES = {
    "en": "by for from in including of on to with without",
    "de": "als am an auf aus bei bis das der die ein eine für im in mit oder ohne und vom von zu zum zur",
    "es": "con de del en para por sin",
    "fr": "à au aux avec de des du en et la le les ou par pour sans sur un une",
    "it": "con da del della di e il in la le per senza su un una",
    "nl": "de een en het in met of op van voor zonder",
    "pt": "com da de do e em o os para por sem",
}
STROKES = str.maketrans("øłđı", "oldi", "'-")
LONGEST_WORD, LONGEST_UNSPACED_WORD = 30, 12
MOST_ADDED_WORDS = 2
ONE_TYPO_FROM, TWO_TYPOS_FROM = 4, 8
REMEMBERED_WORDS, REMEMBERED_PRODUCTS = 100_000, 10_000

# What one product's vote for a query is worth.
NAME, WHOLE, FRAGMENT = 3.0, 2.0, 1.0
"""A whole phrase ends with the product's kind, or where the title pauses."""
LOOSE = 0.5
"""A factor, where the words do not follow the typed ones in the title."""
UNFINISHED_SHARE = 0.8
"""A phrase that goes on with the same word this often is only the start of another."""


def lowered(text: str) -> str:
    if not text.isascii():  # NFKC would glue a trademark sign to its brand as "tm".
        text = unicodedata.normalize("NFKC", re.sub("[™®©]", "", text).replace("’", "'").replace("İ", "I"))
    return text.lower()


@lru_cache(maxsize=REMEMBERED_WORDS)
def plain(word: str) -> str:
    """As it is typed with the least effort."""
    bare = LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(STROKES)


def words_of(text: str) -> Words:
    return tuple(WORD.findall(lowered(text)))


def phrases_of(text: str) -> list[Words]:
    """Its runs of words between punctuation."""
    marked = " ".join(word or "|" for word in TOKEN.findall(lowered(text)))
    return [tuple(words) for run in marked.split("|") if (words := run.split())]


def written(words: Iterable[str]) -> str:
    return " ".join(words).replace("- ", "-")


def typos_allowed(word: str) -> int:
    return (len(word) >= ONE_TYPO_FROM) + (len(word) >= TWO_TYPOS_FROM) if word.isalpha() else 0


@dataclass(frozen=True)
class Typed:
    words: Words
    is_finished: bool
    """Whether a space follows the last word."""
    may_have_typos: bool = False


@dataclass(frozen=True)
class Listing:
    """What names one product."""

    phrases: Sequence[Words]
    """Of its title and its colours."""
    names: Sequence[Words]
    """Its brand and its categories."""
    kind: Words
    """What it is, such as an area rug."""
    words: frozenset[str]


class Completer:
    def __init__(self, language: str) -> None:
        self._connectives = {*CONNECTIVES["en"].split(), *CONNECTIVES.get(language, "").split()}
        self._stop_words = {"and", "or", "the", *self._connectives, *STOP_WORDS.get(language, "").split()}
        analyze = python_analyzer(language)
        self._stem = lru_cache(maxsize=REMEMBERED_WORDS)(lambda word: analyze(plain(word)) or plain(word))
        self.listing = lru_cache(maxsize=REMEMBERED_PRODUCTS)(self._listing)

    def meaning(self, query: Words) -> frozenset[str]:
        """Equal for queries that differ only in inflection, stop words or order."""
        return frozenset(self._stem(word) for word in query if word not in self._stop_words)

    def may_end(self, word: str) -> bool:
        longest = LONGEST_UNSPACED_WORD if STARTS_UNSPACED.match(word) else LONGEST_WORD
        return word not in self._stop_words and not word.endswith("-") and len(word) <= longest

    def complete(self, typed: Typed, listings: Sequence[Listing]) -> list[Words]:
        """The best first. All the words of each are in one of the listings."""
        votes: defaultdict[Words, list[float]] = defaultdict(list)
        for ballot in self._ballots(typed, listings):
            for query, vote in ballot.items():
                votes[query].append(vote)
        unfinished = {q[:-1] for q in votes if len(votes[q]) >= UNFINISHED_SHARE * len(votes.get(q[:-1], ()))}

        def is_sound(query: Words) -> bool:
            added = len(query) - len(typed.words)
            if added < typed.is_finished or not self.may_end(query[-1]):
                return False
            is_shared = len(votes[query]) > 1 and query not in unfinished
            return is_shared or max(votes[query]) >= WHOLE

        sound = list(filter(is_sound, votes)) or [q for q in votes if self.may_end(q[-1]) and len(q) == len(typed.words) + typed.is_finished]
        return sorted(sound, key=lambda query: (-sum(votes[query]), len(query), query))

    def _ballots(self, typed: Typed, listings: Sequence[Listing]) -> Iterator[dict[Words, float]]:
        """For each product that has the typed words, its best vote for each query."""
        vocabulary = frozenset().union(*(listing.words for listing in listings))
        *earlier, last = (self._readings(word, vocabulary, typed.may_have_typos) for word in typed.words)
        if not typed.is_finished:
            start = plain(typed.words[-1])
            last = {word for word in vocabulary if plain(word).startswith(start)} or last
        for listing in listings:
            if all(found := [listing.words & readings for readings in earlier]):
                head = tuple(map(_spelling, typed.words, found))
                queries = self._queries(head, last.difference(*found), listing)
                yield dict(sorted(queries, key=itemgetter(1)))

    def _readings(self, word: str, vocabulary: Set[str], may_have_typos: bool) -> set[str]:
        """The words that it may stand for."""
        stem = self._stem(word)
        same = {other for other in vocabulary if self._stem(other) == stem}
        if same or not may_have_typos:
            return same
        return {other for other in vocabulary if OSA.distance(plain(word), plain(other)) <= typos_allowed(word)}

    def _queries(self, head: Words, last: Set[str], listing: Listing) -> Iterator[tuple[Words, float]]:
        for name in listing.names:
            if not last.isdisjoint(name):
                yield (*self._lacking(name, head), *name), NAME
        for phrase in listing.phrases:
            for at, word in enumerate(phrase):
                if word in last:
                    yield from self._queries_from(head, phrase, at, listing.kind)

    def _queries_from(self, head: Words, phrase: Words, at: int, kind: Words) -> Iterator[tuple[Words, float]]:
        """The word at this place: with those that follow it, with the product's kind, or after the one before."""
        before, is_kind = phrase[at - 1 : at], phrase[at] in kind
        fit = 1 if not head or is_kind or not self._lacking(head[-1:], before) and before else LOOSE
        query = head
        for word, following in zip_longest(phrase[at : at + 1 + MOST_ADDED_WORDS], phrase[at + 1 : at + 2 + MOST_ADDED_WORDS], fillvalue=""):
            if not word or not self._lacking(query, (word,)):
                break
            query += (word,)
            is_whole = word in kind[-1:] or not following
            yield query, fit * (WHOLE if is_whole else FRAGMENT)
            if word in kind[-1:]:
                fit *= LOOSE
            elif self.may_end(word) and len(query) - len(head) <= MOST_ADDED_WORDS and kind and self._lacking(query, kind) == kind:
                yield query + kind, fit * FRAGMENT
        if is_kind and not head and before and before[0] not in self._stop_words:
            yield (*before, *kind[kind.index(phrase[at]) :]), LOOSE * FRAGMENT

    def _lacking(self, query: Words, words: Words) -> Words:
        """Those of the words that the query does not have."""
        stems = set(map(self._stem, query))
        return tuple(word for word in words if self._stem(word) not in stems)

    def _listing(self, title: str, brands: Texts, colors: Texts, categories: Texts) -> Listing:
        makers = [name for brand in brands for name in phrases_of(brand.replace(" & ", " "))]
        classes = [name for path in categories for name in phrases_of(path.rpartition(">")[2])]
        phrases = phrases_of(title)
        kind = self._kind([phrase for phrase in phrases if phrase not in makers], classes)
        phrases += [phrase for color in colors for phrase in phrases_of(color)]
        names = makers + classes
        return Listing(phrases, names, kind, frozenset().union(*phrases, *names))

    def _kind(self, title: Sequence[Words], categories: Sequence[Words]) -> Words:
        """Of the title before any "for" or "with", the word that ends a category's name, or else the last."""
        subject = tuple(takewhile(lambda word: word not in self._connectives, title[0] if title else ()))
        nouns = {self._stem(name[-1]) for name in categories}
        ends = [end for end, word in enumerate(subject, 1) if self._stem(word) in nouns]
        last_two = subject[: max(ends, default=len(subject))][-2:]
        if not last_two or not last_two[-1].isalpha() or not self.may_end(last_two[-1]):
            return ()
        is_compound = last_two[0].endswith("-") or any(not self._lacking(name, last_two) for name in categories)
        return last_two if is_compound else last_two[-1:]


def _spelling(typed: str, found: Set[str]) -> str:
    """The product's own, since not every index stems or folds accents."""
    return typed if typed in found else min(found).rstrip("-")


completer = cache(Completer)
