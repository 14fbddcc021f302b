"""Marks the query's words in a product's text, in whichever form they matched."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise

from esstack.core import Product, Request
from esstack.core.annotations import Synonym
from esstack.index.search_index import SearchIndex
from esstack.index.words.analysis import STARTS_UNSPACED, WORD, folded
from esstack.index.words.codes import CHUNK, squeezed
from esstack.index.words.quantities import QUANTITY
from esstack.index.words.word_forms import word_forms
from esstack.ranking.understanding.negated_words import wanted_words

Span = tuple[int, int]
ANY_CASE_QUANTITY = re.compile(QUANTITY.pattern, re.IGNORECASE)
READ_CHARACTERS, BEFORE_THE_WORD, AFTER_THE_WORD = 2000, 50, 110


class Highlighter:
    def __init__(self, index: SearchIndex, request: Request) -> None:
        self._forms = word_forms(index.language(request.locale))
        wordings = (wanted_words(text, request) for text in (request.text, *request.find_all(Synonym)))
        words = [word for text in wordings for word in index.words_of(text, request.locale)]
        self._terms_of = self._forms.of_word
        self._terms = {term for word in words for term in word.terms}
        self._joined = {term for word in words for term in word.joined}
        self._codes = {word.code for word in words if word.code}

    def of(self, product: Product) -> dict[str, str]:
        """As escaped HTML. Where the title lacks one of the words, a snippet shows where it is."""
        if not self._terms:
            return {}
        found = {"title": self.marked(product.title)} if product.title else {}
        lacking = self._terms.difference(self._forms.of_product(product.title).split())
        for field in ("bullets", "description") if lacking else ():
            text = product.value(field)[:READ_CHARACTERS]
            if word := next((w for w in WORD.finditer(text) if lacking & self._terms_of(w[0])), None):
                return found | {field: self.marked(_around(text, word.start()))}
        return found

    def marked(self, text: str) -> str:
        inside = {at for span in self._spans(text) for at in range(*span)}
        # A run begins or ends at each edge.
        edges = [0, *sorted(inside ^ {at + 1 for at in inside}), len(text)]
        runs = (html.escape(text[start:end]) for start, end in pairwise(edges))
        return "".join(f"<mark>{run}</mark>" if number % 2 else run for number, run in enumerate(runs))

    def _spans(self, text: str) -> Iterator[Span]:
        words, wanted = list(WORD.finditer(text)), self._terms | self._joined
        for word in words:
            if STARTS_UNSPACED.match(word[0]):
                starts = (at for at in range(*word.span()) if {text[at], text[at : at + 2]} & wanted)
                yield from ((at, at + 1 + (text[at : at + 2] in wanted)) for at in starts)
            elif wanted & self._terms_of(word[0]):
                yield word.span()
        for first, second in pairwise(words):
            if self._forms.joined((folded(first[0]), folded(second[0]))) in self._terms:
                yield first.start(), second.end()
        yield from (m.span() for m in ANY_CASE_QUANTITY.finditer(text) if self._terms & self._terms_of(m[0]))
        for code in self._codes:
            yield from (chunk.span() for chunk in CHUNK.finditer(text) if code in squeezed(chunk[0]))


def _around(text: str, position: int) -> str:
    """Cut at spaces, where there are any."""
    start, end = max(0, position - BEFORE_THE_WORD), position + AFTER_THE_WORD
    before, after = text[start:position], text[position:end]
    before = f"…{before.split(' ', 1)[-1]}" if start else before
    return before + (f"{after.rsplit(' ', 1)[0]}…" if end < len(text) else after)
