"""Finds the short queries that finish a shopper's text, in the names of products. Pure functions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from heapq import nlargest
from itertools import chain, filterfalse, takewhile
from operator import itemgetter

from esstack.index.words.analysis import (
    FUNCTION_WORDS,
    LETTER,
    STARTS_UNSPACED,
    STOP_WORDS,
    UNSPACED,
    folded,
    without_accents,
)
from esstack.index.words.spellings import SIGNS, path_parts
from esstack.index.words.subjects import FOR, NOUN_COMES_FIRST, WITH, subject_of
from esstack.index.words.word_forms import LETTERS, word_forms

Words = tuple[str, ...]
"""In lower case. A word keeps the hyphen that joins it to the next."""
Ballot = dict[Words, float]
"""One product's votes."""

WORD = re.compile(
    rf"[{UNSPACED}]+|{LETTER}+(?:(?:['&]|(?<=\d)[.,/](?=\d)){LETTER}+)*(?:-(?={LETTER})|\++(?!\w))?"
)
WORD_OR_PAUSE = re.compile(rf"({WORD.pattern})|[^\s\"']")
PURPOSE, QUALIFIER = re.compile(FOR), re.compile(f"{FOR}|{WITH}")
UNWIELDY = re.compile(rf"-$|\d{{7}}|[{UNSPACED}]{{13}}|.{{25}}")
"""As a query's last word."""
MOST_ADDED_WORDS = 3
REMEMBERED = 20_000

# What one product's vote for a query is worth.
NAME, WHOLE, FRAGMENT, APART = 3.0, 2.0, 1.0, 0.25
"""A whole phrase ends with the product's kind, or where its title pauses. Words apart are in no phrase together."""
SHARE_OF_THE_SECOND = 0.06
"""Of its votes, which any query needs. The first is often just the typed word, which every product has."""
ENOUGH = 3
"""With so many queries that several products share, those of a single product are left out."""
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


def typed_words(text: str) -> Words:
    """The last is only begun, and empty after a space. Nothing, if the text is only punctuation."""
    words, end = words_of(text), text[-1:]
    if not words:
        return () if text.strip() else ("",)
    if end == "-":
        return *words[:-1], f"{words[-1]}-", ""
    return (*words, "") if end.isspace() or end == "," else (*words[:-1], words[-1] + "&" * (end == "&"))


def written(words: Iterable[str]) -> str:
    return " ".join(words).replace("- ", "-")


@dataclass(frozen=True)
class Listing:
    """What names one product."""

    phrases: Sequence[Words]
    """Of its title and its colours."""
    brands: tuple[Words, ...]
    categories: Sequence[Words]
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

    def distinct(self, queries: Iterable[Words]) -> Iterator[Words]:
        """The first of those that differ only in inflection, stop words or order."""
        seen = set()
        for query in queries:
            if (meaning := frozenset(map(self._stem, filterfalse(self._joins, query)))) not in seen:
                seen.add(meaning)
                yield query

    def may_end(self, word: str) -> bool:
        return not self._joins(word) and not UNWIELDY.search(word)

    def complete(self, head: Words, start: str, listings: Sequence[Listing]) -> list[Words]:
        """The best first. The listings all have the words of `head`, and `start` begins the next word."""
        ballots = [dict(sorted(self._votes(head, plain(start), one), key=itemgetter(1))) for one in listings]
        products = Counter(chain.from_iterable(ballots))
        going_on = Counter((query[:-1], self._stem(query[-1])) for query in products.elements())
        unfinished = {
            query for (query, _), count in going_on.items() if count >= UNFINISHED_SHARE * products[query]
        }
        phrases = {query for query in products if products[query] > 1 and query not in unfinished}
        of_brand = Counter(listing.brands for listing in listings)
        votes: defaultdict[Words, list[float]] = defaultdict(list)
        for listing, ballot in zip(listings, ballots, strict=True):
            # One brand's many like products are little sign that shoppers call them so.
            weight = of_brand[listing.brands] ** -0.5 if listing.brands else 1
            for query, vote in self._sound(ballot, phrases, listing, len(head)).items():
                votes[query].append(weight * vote)
        least = SHARE_OF_THE_SECOND * min(nlargest(2, map(sum, votes.values())), default=0)
        ranked = sorted(
            (q for q in votes if sum(votes[q]) >= least), key=lambda q: (-sum(votes[q]), len(q), q)
        )
        shared = [query for query in ranked if len(votes[query]) > 1]
        return shared if len(shared) >= ENOUGH else ranked

    def _sound(self, ballot: Ballot, phrases: Set[Words], listing: Listing, typed: int) -> Ballot:
        """The queries that can stand alone, and the short ones again with the product's kind."""
        sound, with_kind = {}, {}
        for query, vote in ballot.items():
            added = len(query) - typed
            is_phrase = query in phrases and added <= MOST_ADDED_WORDS
            if self.may_end(query[-1]) and (vote >= WHOLE or added == 1 or is_phrase):
                sound[query] = vote
                lacks_kind = (
                    self._lacking(query, listing.kind) == listing.kind and query not in listing.categories
                )
                if lacks_kind and added < MOST_ADDED_WORDS and (is_phrase or not typed):
                    with_kind[query + listing.kind] = min(vote, FRAGMENT)
        return with_kind | sound

    def _votes(self, head: Words, start: str, listing: Listing) -> Iterator[tuple[Words, float]]:
        for name in (*listing.brands, *listing.categories):
            following = name[len(head) :]
            if following and plain(following[0]).startswith(start) and all(map(self._is_same, name, head)):
                yield name, NAME
            elif not head and name in listing.categories and plain(name[-1]).startswith(start):
                yield name, FRAGMENT
        # Any of the product's words may follow "case for", but not "t-" or "no".
        is_open = bool(head) and not head[-1].endswith("-") and not all(map(self._joins, head))
        if is_open and (kind := self._lacking(head, listing.kind)) and plain(kind[0]).startswith(start):
            yield head + kind, WHOLE
        for phrase in listing.phrases if head or start else ():
            for at, word in enumerate(phrase):
                if not plain(word).startswith(start):
                    continue
                if (at and self._is_same(phrase[at - 1], head[-1])) if head else not self._joins(word):
                    yield from self._longer(head, phrase[at:], listing.kind)
                elif is_open and start and not self._joins(word) and self._is_named(head, listing):
                    yield from ((query, APART) for query, _ in self._longer(head, phrase[at : at + 2], ()))

    def _is_named(self, head: Words, listing: Listing) -> bool:
        return all(map(self._joins, self._lacking(sum((*listing.phrases, *listing.brands), ()), head)))

    def _longer(self, query: Words, rest: Words, kind: Words) -> Iterator[tuple[Words, float]]:
        """With one word of the rest after another. The longest only tells whether the one before is unfinished."""
        for count, word in enumerate(rest[: MOST_ADDED_WORDS + 1], 1):
            if (count > 1 and self._joins(word)) or not self._lacking(query, (word,)):
                return
            query += (word,)
            is_whole = count <= MOST_ADDED_WORDS and (word in kind[-1:] or count == len(rest))
            yield query, WHOLE if is_whole else FRAGMENT
            if word in kind[-1:]:
                return

    def _is_same(self, word: str, typed: str) -> bool:
        return self._stem(word) == self._stem(typed) and word.endswith("-") >= typed.endswith("-")

    def _lacking(self, query: Words, words: Words) -> Words:
        """Those of the words that the query does not have."""
        stems = set(map(self._stem, query))
        return tuple(word for word in words if self._stem(word) not in stems)

    def _listing(self, titles: Words, brands: Words, colors: Words, categories: Words) -> Listing:
        makers = tuple(filter(None, map(words_of, brands)))
        classes = [phrases_of(path_parts(path)[-1]) for path in categories]
        phrases = phrases_of(" | ".join(titles))
        kind = self._kind(
            next((phrase for phrase in phrases if phrase not in makers), ()), list(chain(*classes))
        )
        phrases += [phrase for color in colors for phrase in phrases_of(color)]
        return Listing(phrases, makers, [names[0] for names in classes if names], kind)

    def _kind(self, title: Words, categories: Sequence[Words]) -> Words:
        """The subject of a category, if the title has it, and else its own. With the word that belongs to it."""
        if self._language in NOUN_COMES_FIRST or STARTS_UNSPACED.search("".join(title)):
            return ()  # It would be put in the wrong place, or cannot be found.
        title = tuple(takewhile(lambda word: not PURPOSE.fullmatch(word), title))
        stems = list(map(self._stem, title))
        subjects = map(self._subject, (*reversed(categories), title))
        end = next((stems.index(subject) + 1 for subject in subjects if subject in stems), 0)
        pair = title[:end][-2:]
        if not pair or not self.may_end(pair[-1]):
            return ()
        is_compound = pair[0].endswith("-") or any(not self._lacking(name, pair) for name in categories)
        return pair if is_compound else pair[-1:]

    def _find_subject(self, words: Words) -> str | None:
        subject = subject_of(" ".join(words), self._language)
        return self._stem(subject.text) if subject else None


completer = cache(Completer)
