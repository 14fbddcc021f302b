"""Finds the short queries that finish a shopper's text, in the names of products. Pure functions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from esstack.index.analysis import FUNCTION_WORDS, LETTER, STOP_WORDS, UNSPACED, folded, without_accents
from esstack.index.spellings import SIGNS, path_parts
from esstack.index.subjects import FOR, WITH, subject_of
from esstack.index.word_forms import LETTERS, word_forms

Words = tuple[str, ...]
"""In lower case. A word keeps the hyphen that joins it to the next."""

WORD = re.compile(
    rf"[{UNSPACED}]+|{LETTER}+(?:(?:['&]|(?<=\d)[.,/](?=\d)){LETTER}+)*(?:-(?={LETTER})|\++(?!\w))?"
)
WORD_OR_PAUSE = re.compile(rf"({WORD.pattern})|[^\s\"']")
QUALIFIER = re.compile(f"{FOR}|{WITH}")
LONGEST_WORD, MOST_ADDED_WORDS = 24, 3
REMEMBERED = 20_000

# What one product's vote for a query is worth.
NAME, WHOLE, FRAGMENT = 3.0, 2.0, 1.0
"""A whole phrase ends with the product's kind, or where its title pauses."""
APART = 0.5
"""A factor, where the title has the words but not next to each other."""
UNFINISHED_SHARE = 0.8
"""A phrase that goes on with the same word this often is only the start of another."""


@lru_cache(maxsize=REMEMBERED)
def plain(word: str) -> str:
    """As it is typed with the least effort."""
    return without_accents(folded(word)).translate(LETTERS).replace("'", "").removesuffix("-")


def phrases_of(text: str) -> list[Words]:
    """Its runs of words between punctuation."""
    tokens = WORD_OR_PAUSE.findall(SIGNS.sub("", text).replace("’", "'").replace("İ", "I").lower())
    return [
        tuple(words) for run in " ".join(word or "|" for word in tokens).split("|") if (words := run.split())
    ]


def words_of(text: str) -> Words:
    return sum(phrases_of(text), ())


def written(words: Iterable[str]) -> str:
    return " ".join(words).replace("- ", "-")


@dataclass(frozen=True)
class Listing:
    """What names one product."""

    phrases: Sequence[Words]
    """Of its title and its colours."""
    names: Sequence[Words]
    """Its brand and its categories."""
    kind: Words
    """What it is, such as an area rug."""


class Completer:
    def __init__(self, language: str) -> None:
        self._language, forms = language, word_forms(language)
        self._stop_words = {
            "and",
            "the",
            *STOP_WORDS.get(language, "").split(),
            *FUNCTION_WORDS.get(language, ()),
        }
        remembered = lru_cache(maxsize=REMEMBERED)
        self._stem = remembered(lambda word: forms.term(plain(word)) or plain(word))
        self._joins = remembered(lambda word: word in self._stop_words or bool(QUALIFIER.fullmatch(word)))
        self._subject, self.listing = remembered(self._find_subject), remembered(self._listing)

    def distinct(self, queries: Iterable[Words]) -> list[Words]:
        """The first of those that differ only in inflection, stop words or order."""
        firsts: dict[frozenset[str], Words] = {}
        for query in queries:
            firsts.setdefault(frozenset(self._stem(word) for word in query if not self._joins(word)), query)
        return list(firsts.values())

    def may_end(self, word: str) -> bool:
        return not self._joins(word) and not word.endswith("-") and len(word) <= LONGEST_WORD

    def complete(self, head: Words, start: str, listings: Sequence[Listing]) -> list[Words]:
        """The best first. The listings all have the words of `head`, and `start` begins the next word."""
        votes, products, whole = Counter[Words](), Counter[Words](), set[Words]()
        for listing in listings:
            ballot = dict(sorted(self._votes(head, plain(start), listing), key=lambda vote: vote[1]))
            votes.update(ballot)
            products.update(ballot.keys())
            whole.update(query for query, vote in ballot.items() if vote >= WHOLE)
        unfinished = {q[:-1] for q in products if products[q] >= UNFINISHED_SHARE * products[q[:-1]]}
        ranked = sorted((q for q in votes if self.may_end(q[-1])), key=lambda q: (-votes[q], len(q), q))
        sound = [q for q in ranked if q in whole or (products[q] > 1 and q not in unfinished)]
        return sound or [q for q in ranked if len(q) == len(head) + 1]

    def _votes(self, head: Words, start: str, listing: Listing) -> Iterator[tuple[Words, float]]:
        has_hyphen = bool(head) and head[-1].endswith("-")
        for name in () if has_hyphen else listing.names:
            if any(plain(word).startswith(start) for word in self._lacking(head, name)):
                yield (*self._lacking(name, head), *name), NAME * (APART if head else 1)
        if not (head or start):
            return
        before = self._stem(head[-1]) if head else None
        for phrase in listing.phrases:
            for at, word in enumerate(phrase):
                if not plain(word).startswith(start) or (
                    self._joins(word) and not (head and start in ("", word))
                ):
                    continue
                follows = at > 0 and self._stem(phrase[at - 1]) == before
                if follows or not head or (not has_hyphen and (start or word in listing.kind[:1])):
                    fit = 1 if follows or not head or word in listing.kind else APART
                    for query, vote in self._longer(head, phrase[at:], listing.kind):
                        yield query, fit * vote

    def _longer(self, query: Words, rest: Words, kind: Words) -> Iterator[tuple[Words, float]]:
        """With the first of the rest, with those that follow it, and with the product's kind."""
        for at, word in enumerate(rest[:MOST_ADDED_WORDS]):
            if (at and self._joins(word)) or not self._lacking(query, (word,)):
                return
            query += (word,)
            if word in kind[-1:]:
                yield query, WHOLE
                return
            yield query, WHOLE if at + 1 == len(rest) else FRAGMENT
            if (
                kind
                and at + 1 < MOST_ADDED_WORDS
                and self.may_end(word)
                and self._lacking(query, kind) == kind
            ):
                yield query + kind, FRAGMENT

    def _lacking(self, query: Words, words: Words) -> Words:
        """Those of the words that the query does not have."""
        stems = set(map(self._stem, query))
        return tuple(word for word in words if self._stem(word) not in stems)

    def _listing(self, title: str, brands: Words, colors: Words, categories: Words) -> Listing:
        makers = [words for brand in brands if (words := words_of(brand))]
        classes = [name for path in categories for name in phrases_of(path_parts(path)[-1])]
        phrases = phrases_of(title)
        lead = next((phrase for phrase in phrases if phrase not in makers), ())
        phrases += [phrase for color in colors for phrase in phrases_of(color)]
        return Listing(phrases, makers + classes, self._kind(lead, classes))

    def _kind(self, title: Words, categories: Sequence[Words]) -> Words:
        """The subject of a category, if the title has it, and else its own. With the word that belongs to it."""
        title = title[: next((at for at, word in enumerate(title) if at and QUALIFIER.fullmatch(word)), None)]
        stems = list(map(self._stem, title))
        subjects = (self._subject(words) for words in (*reversed(categories), title))
        end = next((stems.index(subject) + 1 for subject in subjects if subject in stems), 0)
        pair = title[:end][-2:]
        is_compound = pair and (
            pair[0].endswith("-") or any(not self._lacking(name, pair) for name in categories)
        )
        return pair if is_compound else pair[-1:]

    def _find_subject(self, words: Words) -> str | None:
        subject = subject_of(" ".join(words), self._language)
        return self._stem(subject.text) if subject else None


completer = cache(Completer)
