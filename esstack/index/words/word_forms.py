"""The terms under which a product is indexed, and by which a query looks for it, however shoppers spell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

from esstack.index.words.analysis import REMEMBERED_WORDS, STARTS_UNSPACED, folded, stemmer, words_in
from esstack.index.words.codes import CHUNK, is_code, squeezed
from esstack.index.words.compounds import compound_parts
from esstack.index.words.quantities import QUANTITY, read_quantity

# Letters that are no accented form of another, and so outlast the removal of accents.
LETTERS = str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"})
# What is typed for ä, ø or å on a keyboard without them. German's stemmer sees to its own.
DIGRAPHS = dict.fromkeys(("da", "nb", "no", "sv"), re.compile("(?<=[ao])e|(?<=a)a"))
# British spellings, and clothes' sizes written out. Their plurals follow.
ENGLISH_VARIANTS = {
    variant + ending: usual + ending
    for variant, usual in {
        "grey": "gray", "colour": "color", "coloured": "colored", "aluminium": "aluminum", "jewellery": "jewelry",
        "pyjama": "pajama", "tyre": "tire", "fibre": "fiber", "microfibre": "microfiber", "cosy": "cozy",
        "mould": "mold", "flavour": "flavor", "organiser": "organizer", "moisturiser": "moisturizer",
        "doughnut": "donut", "yoghurt": "yogurt", "centre": "center", "armour": "armor", "odour": "odor",
        "xsmall": "xs", "xlarge": "xl", "xxlarge": "xxl",
    }.items()
    for ending in ("", "s")
}  # fmt: skip
LETTERS_THEN_DIGITS = re.compile(r"([a-z]+)(\d+)")
DECIMAL_POINT = {"en", "ja", "zh", "ko", "th", "hi"}
LONGEST_JOINED = 24


@dataclass(frozen=True)
class QueryWord:
    text: str
    terms: tuple[str, ...]
    """A product needs them all. Only unspaced text has several."""
    joined: tuple[str, ...] = ()
    """Its terms if it is joined with the word before it, or after it."""
    code: str = ""
    """The code that it is a part of, without separators."""


class WordForms:
    def __init__(self, language: str) -> None:
        self._language, self._stem = language, stemmer(language)
        self._decimal_mark = "." if language in DECIMAL_POINT else ","
        self._indexed = lru_cache(maxsize=REMEMBERED_WORDS)(self._with_parts)
        self._quantity = lru_cache(maxsize=REMEMBERED_WORDS)(self._quantity_terms)
        self._joined = lru_cache(maxsize=REMEMBERED_WORDS)(self.joined)
        self.of_word = lru_cache(maxsize=REMEMBERED_WORDS)(
            lambda word: frozenset(self.of_product(word).split())
        )

    def term(self, word: str) -> str:
        plain = word if word.isascii() else word.translate(LETTERS)
        if self._language == "en":
            plain = ENGLISH_VARIANTS.get(plain, plain)
        digraph = DIGRAPHS.get(self._language)
        return self._stem(digraph.sub("", plain) if digraph else plain)

    def of_product(self, text: str) -> str:
        """Its stems, its quantities, and the parts of its words."""
        quantities: list[str] = []

        def take(match: re.Match[str]) -> str:
            if match[0].isdigit():
                return match[0]
            quantities.append(self._quantity(match[0]))
            return " "

        words = words_in(QUANTITY.sub(take, folded(text)))
        return " ".join(filter(None, (*map(self._indexed, words), *quantities)))

    def joined_pairs(self, text: str) -> str:
        """Each two neighbouring words as one, so that "redbull" finds Red Bull."""
        return " ".join(filter(None, map(self._joined, pairwise(words_in(folded(text))))))

    def of_query(self, text: str) -> list[QueryWord]:
        """Without its stop words."""
        text, found, done = folded(text), list[QueryWord](), 0
        codes = {
            part: squeezed(chunk)
            for chunk in CHUNK.findall(text)
            if is_code(chunk)
            for part in words_in(chunk)
        }
        for match in QUANTITY.finditer(text):
            if not match[0].isdigit():
                quantity = read_quantity(match[0], self._decimal_mark)
                found += self._query_words(words_in(text[done : match.start()]), codes)
                found.append(QueryWord(match[0], (quantity.term,), code=codes.get(match[0], "")))
                done = match.end()
        return found + self._query_words(words_in(text[done:]), codes)

    def _query_words(self, words: list[str], codes: dict[str, str]) -> list[QueryWord]:
        joined = ["", *map(self.joined, pairwise(words)), ""]
        return [
            QueryWord(word, tuple(terms), tuple(filter(None, joined[at : at + 2])), codes.get(word, ""))
            for at, word in enumerate(words)
            if (terms := self.term(word).split())
        ]

    def joined(self, pair: tuple[str, str]) -> str:
        """Of two folded words. Empty if they are never joined."""
        first, second = pair
        two_numbers = first[-1].isdigit() and second[0].isdigit()
        unspaced = not (first + second).isascii() and STARTS_UNSPACED.search(first + second)
        if two_numbers or unspaced or len(first + second) > LONGEST_JOINED:
            return ""
        term = self.term(first + second)
        return term if not first.startswith(term) else ""  # The stemmer may take "red" for an ending.

    def _with_parts(self, word: str) -> str:
        parts: Iterable[str] = compound_parts(word, self._language)
        if mixed := LETTERS_THEN_DIGITS.fullmatch(word):  # Vitamin D3 is a vitamin D, but a Galaxy S7 no 7.
            parts = mixed.groups() if len(mixed[1]) > 2 else mixed.groups()[:1]
        return " ".join(filter(None, map(self.term, (word, *parts))))

    def _quantity_terms(self, text: str) -> str:
        quantity = read_quantity(text, self._decimal_mark)
        return " ".join((quantity.term, *quantity.parts))


word_forms = cache(WordForms)
