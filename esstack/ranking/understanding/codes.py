"""Puts first the products whose id, SKU or model code the query names."""

import re
from collections.abc import Sequence

from esstack.core import Request
from esstack.core.annotations import ExactMatch
from esstack.index.fields import Field
from esstack.index.requests import NOTHING, Json, all_of, any_of, phrase_match
from esstack.index.search_index import SearchIndex
from esstack.index.vocabulary import Vocabulary
from esstack.index.words.codes import CHUNK, SHORTEST_CODE, SHORTEST_NUMBER, holds_codes, is_code, squeezed
from esstack.ranking.understanding.base import QueryRewriter
from esstack.ranking.understanding.negated_words import find_negation

CHUNK_OR_WORD = re.compile(rf"[^\W\d_]*[^\W\x00-\x7f][^\W\d_]*|{CHUNK.pattern}", re.IGNORECASE)
WHOLE_CODE = re.compile(r"\S+|[a-z]{1,3} \d\S*", re.IGNORECASE)
LABELS = {
    "sku",
    "item",
    "part",
    "model",
    "number",
    "code",
    "ref",
    "ean",
    "upc",
    "isbn",
    "the",
    "for",
    "with",
    "para",
}
MOST_CODES, MOST_PARTS = 3, 5
MOST_PRODUCTS = 20
"""A code that more products have, such as "usb3", tells them apart no better than any word."""


class Codes(QueryRewriter):
    name = "codes"

    def __init__(self, index: SearchIndex) -> None:
        super().__init__(index.key)
        self.index = index
        self._fields = [
            field
            for name, field in index.fields.items()
            if holds_codes(name) and field.kind in ("keyword", "number") and field.searchable
        ]

    def understand(self, request: Request) -> Request:
        chunks = CHUNK_OR_WORD.findall(request.text)
        if ruled_out := find_negation(request.text):
            chunks = [chunk for chunk in chunks if chunk.lower() in ruled_out.wanted]
        # When it is the whole query, even "AB-C" or "WB 3201" is worth looking up.
        whole, words = " ".join(chunks), Vocabulary(self.index, request)
        alone = bool(WHOLE_CODE.fullmatch(whole)) and len(whole) >= SHORTEST_CODE and not whole.isalpha()
        codes = [whole] if alone else [chunk for chunk in chunks if is_code(chunk)][:MOST_CODES]
        # With the query's other words, or "case for X100V" would put the camera first.
        rest = [c for c in chunks if not alone and c not in codes and len(c) > 2 and c.lower() not in LABELS]
        attempts = [(codes, [clause, *map(words.having, rest)]) for clause in self._clauses(words, codes)]
        if 1 < len(chunks) <= MOST_PARTS and any(map(str.isdigit, whole)):
            # "kt ins114 dre" is a code with spaces, but "galaxy s7" is what products are called.
            attempts += [([], [words.having(whole)]), ([whole], [self._beginning(whole, request)])]
        if not attempts:
            return request
        searches = [*(clauses for _, clauses in attempts), [words.in_any_form(whole, ["names"])]]
        within = self.index.restrictions(request)
        *replies, alike = self.index.search(
            [(request, {"query": all_of([*clauses, *within])}, MOST_PRODUCTS + 1) for clauses in searches]
        )
        named, found = next(
            ((n, ids) for (n, _), ids in zip(attempts, replies, strict=True) if ids), ([], {})
        )
        is_own_code = found is replies[0]
        if not named or len(found) > MOST_PRODUCTS or (len(alike) > MOST_PRODUCTS and not is_own_code):
            return request
        note = f"Products with the code {' or '.join(named)} come first."
        return self.changed(request, note, *map(ExactMatch, sorted(found)))

    def _clauses(self, words: Vocabulary, codes: Sequence[str]) -> list[Json]:
        """From the surest on."""
        if not codes:
            return []
        in_title = [any_of([words.phrase(form, in_title=True) for form in spellings(code)]) for code in codes]
        if not any(map(str.isdigit, "".join(codes))):  # In a title, "t-shirt" is a word.
            return [self._as_identifier(codes)]
        beginnings = [self._beginning(code, words.request) if is_code(code) else NOTHING for code in codes]
        return [self._as_identifier(codes), all_of(in_title), all_of(beginnings)]

    def _beginning(self, code: str, request: Request) -> Json:
        return self.index.with_code(squeezed(code), request.locale)

    def _as_identifier(self, codes: Sequence[str]) -> Json:
        forms = {form for code in codes for form in spellings(code)}
        cased = sorted({form for plain in forms for form in (plain, plain.upper(), plain.lower())})
        # "1984" is a title before it is a row's number.
        as_ids = [form for form in cased if not form.isdigit() or len(form) >= SHORTEST_NUMBER]
        return any_of([self.index.by_id(as_ids), *(_equal(field, cased) for field in self._fields)])


def spellings(code: str) -> list[str]:
    """WH-1000XM4 is also written WH1000XM4, and the other way round."""
    joined = re.sub(r"[-_./ ]", "", code)
    parted = (re.sub(r"(?<=[a-zA-Z])(?=\d)", mark, joined, count=1) for mark in " -")
    return list(dict.fromkeys([code, joined, *parted]))


def _equal(field: Field, forms: Sequence[str]) -> Json:
    if field.analysed:
        return any_of([phrase_match(form, [field.path]) for form in forms])
    if field.keyed:
        forms = sorted(set(map(field.key, forms)))
    return {"terms": {field.folded or field.path: field.possible_codes(forms)}}
