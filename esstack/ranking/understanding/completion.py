"""Finds the words that a half-typed last word may be the beginning of."""

import re
from collections import Counter
from itertools import islice, pairwise

from esstack.core import Product, dictionary
from esstack.index.requests import all_of, any_of, none_of
from esstack.index.terms import NAMING_FIELDS
from esstack.index.vocabulary import Vocabulary
from esstack.index.words.analysis import STARTS_UNSPACED, WORD
from esstack.index.words.word_forms import word_forms

# A space after it says that the word is finished.
LAST_WORD = re.compile(r"(?:^|(?<=[\s-]))[^\W\d_]{2,30}\Z")
SHORTEST_ALONE, MOST_CONTEXT, SAMPLE, MOST_COMPLETIONS = 3, 6, 30, 4
COMMON_WORD, COMMON_SHORT_WORD = 3.5, 4.0
"""On Zipf's scale. Such a word is only completed to a product that has all the other words."""


def completions(vocabulary: Vocabulary) -> tuple[str, list[str]]:
    """The last word, and those that products are named by which fit the other words better than it does."""
    index, request = vocabulary.index, vocabulary.request
    last = LAST_WORD.search(request.text)
    if not last or STARTS_UNSPACED.search(last[0]):
        return "", []
    start, language = last[0].lower(), vocabulary.language
    others = index.words_of(request.text[: last.start()], request.locale)[-MOST_CONTEXT:]
    if not others and len(start) < SHORTEST_ALONE:
        return start, []
    signs = [(index.with_word(word, request.locale, ["all"]), 1.0) for word in others]
    if vocabulary.count([all_of([vocabulary.phrase(start, in_title=True), *(sign for sign, _ in signs)])], 1)[
        0
    ]:
        return start, []  # Most searches end here, and are spared the loading of the dictionary.
    common_from = COMMON_WORD if len(start) > SHORTEST_ALONE else COMMON_SHORT_WORD
    is_common = len(start) < SHORTEST_ALONE or dictionary.zipf(start, language) >= common_from
    # "cabl" is the stem of "cable", but no word.
    typed = vocabulary.in_any_form(start, ["names"]) if is_common else vocabulary.phrase(start, in_title=True)
    if is_common:  # A cardigan that makes a fine gift is no "gift card".
        signs = [(vocabulary.named(word.text), 1.0) for word in others]
    (found,) = vocabulary.presence([(typed, signs)])
    least_fit = max(found.fit + 1 if found.products else 0, len(others) if is_common else 0)
    if least_fit > len(others):
        return start, []
    # "redb" is the beginning of Red Bull.
    spaced = [] if is_common else [f"{start[:at]} {start[at:]}" for at in range(1, len(start) - 1)]
    longer = any_of(list(map(vocabulary.beginning_with, [start, *spaced])))
    products = vocabulary.sample(all_of([longer, none_of([typed])]), signs, SAMPLE, least_fit)
    counts = Counter(found for product in products for found in _beginning_with(start, product))
    term = word_forms(language).term

    def is_useful(found: str) -> bool:
        """Retrieval finds another form of a word as it is."""
        if " " in found:
            return not is_common and term(found.replace(" ", "")) != term(start)
        return not is_common or term(found) != term(start)

    return start, list(
        islice(filter(is_useful, (found for found, _ in counts.most_common())), MOST_COMPLETIONS)
    )


def _beginning_with(start: str, product: Product) -> list[str]:
    words = WORD.findall(product.text(NAMING_FIELDS).lower())
    pairs = (f"{a} {b}" for a, b in pairwise(words) if len(a) < len(start) - 1 and (a + b).startswith(start))
    return sorted({*(word for word in words if word.startswith(start)), *pairs} - {start})
