"""Words that were typed apart and belong together, or the other way round."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from esstack.core import dictionary
from esstack.index.requests import all_of, any_of
from esstack.index.vocabulary import Vocabulary
from esstack.index.words.analysis import STARTS_UNSPACED, stemmer
from esstack.index.words.subjects import subject_of
from esstack.ranking.understanding.readings import FUNCTION_WORD, REAL_WORD, Reading, typed_words

NAME_AND_NUMBER = re.compile(r"(?<!\S)([a-z]{4,20})\d{1,3}[a-z]?(?!\S)")
SHORTEST_HALF, SHORTEST_NAME = 3, 5
WORD_ON_ITS_OWN = 2.5
"""On Zipf's scale."""
MOST_WORDS, JOINED_MORE_OFTEN = 12, 3


def respacings(word: str, typed: Sequence[str], language: str) -> Iterator[Reading]:
    """The word cut in two, and joined with each neighbour."""
    for halves in _halves(word, 1):
        if all(
            len(half) == 1 or stemmer(language)(half) for half in halves
        ):  # Stop words stand beside anything.
            yield Reading((word,), " ".join(halves), "spacing")
    for halves in _halves(word, SHORTEST_HALF):
        if all(_is_content_word(half, language) for half in halves):
            yield Reading((word,), " ".join(halves), "two words")
    at = typed.index(word)
    for pair in (typed[max(0, at - 1) : at + 1], typed[at : at + 2]):
        if len(pair) > 1:
            yield Reading(tuple(pair), "".join(pair), "spacing")


def joins(vocabulary: Vocabulary) -> list[Reading]:
    """Neighbours that the catalogue mostly writes as one word, as "head phones"."""
    words = typed_words(vocabulary.request.text)[:MOST_WORDS]
    pairs = [
        pair for pair in pairwise(words) if all(w.isalpha() and not STARTS_UNSPACED.search(w) for w in pair)
    ]
    counts = vocabulary.count([vocabulary.having("".join(pair)) for pair in pairs])
    joined = {pair: count for pair, count in zip(pairs, counts, strict=True) if count}
    in_a_title = (all_of([vocabulary.phrase(word, in_title=True) for word in pair]) for pair in joined)
    side_by_side = (vocabulary.phrase(" ".join(pair)) for pair in joined)
    apart = vocabulary.count(list(map(any_of, zip(in_a_title, side_by_side, strict=True))))
    return [
        Reading(pair, "".join(pair), "spacing")
        for (pair, count), both in zip(joined.items(), apart, strict=True)
        if count > JOINED_MORE_OFTEN * both
    ]


def model_names(vocabulary: Vocabulary) -> Iterator[Reading]:
    """A name and its number that titles write apart, as "iphone7" and "galaxys7"."""
    for match in islice(NAME_AND_NUMBER.finditer(vocabulary.request.text.lower()), MOST_WORDS):
        word, digits = match[0], match.end(1) - match.start()
        options = [word, *(f"{word[:at]} {word[at:]}" for at in (digits, digits - 1))]
        counts = vocabulary.count(
            [all_of([vocabulary.phrase(w, in_title=True) for w in o.split()]) for o in options]
        )
        if max(counts) > JOINED_MORE_OFTEN * counts[0]:
            yield Reading((word,), options[counts.index(max(counts))], "spacing")


def cuts(vocabulary: Vocabulary, words: Sequence[str]) -> Iterator[Reading]:
    """The last resort for what is no word: two, of which the catalogue has both or at least a common one."""
    language = vocabulary.language
    # Elsewhere in a query, a word that only begins like another is likely a name: "pennfield playhouse".
    subject = (found := subject_of(vocabulary.request.text, language)) and found.text

    def is_word(half: str) -> bool:
        return dictionary.zipf(half, language) > WORD_ON_ITS_OWN

    for word in (word for word in words if dictionary.zipf(word, language) < REAL_WORD):
        options = [
            halves
            for halves in _halves(word, SHORTEST_HALF)
            if all(len(half) >= SHORTEST_NAME or is_word(half) for half in halves)
        ]
        halves = list({half: None for pair in options for half in pair})
        counts = vocabulary.count([vocabulary.in_any_form(half, ["names"]) for half in halves], 1)
        held = {half for half, count in zip(halves, counts, strict=True) if count}
        # By the letters that are accounted for.
        scores = {
            pair: sum(len(half) * (2 * (half in held) + is_word(half)) for half in pair)
            for pair in options
            if all(half in held or len(half) >= SHORTEST_NAME for half in pair)
            if held.issuperset(pair)
            or any(half in held and _is_content_word(half, language) for half in pair[word != subject :])
        }
        if scores:
            yield Reading((word,), " ".join(max(scores, key=scores.__getitem__)), "two words")


def _is_content_word(text: str, language: str) -> bool:
    return WORD_ON_ITS_OWN < dictionary.zipf(text, language) < FUNCTION_WORD


def _halves(word: str, shortest: int) -> list[tuple[str, str]]:
    return [(word[:at], word[at:]) for at in range(shortest, len(word) - shortest + 1)]
