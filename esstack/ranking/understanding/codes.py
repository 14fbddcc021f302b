"""Puts first the products whose id, SKU or model code the query names."""

import re
from collections.abc import Sequence

from esstack.core import Request
from esstack.core.annotations import ExactMatch
from esstack.core.field_names import column_name
from esstack.index.fields import Field
from esstack.index.requests import Json, phrase_match
from esstack.index.search_index import SearchIndex
from esstack.index.vocabulary import Vocabulary
from esstack.ranking.understanding.base import QueryRewriter
from esstack.ranking.understanding.negation import find_negation

CODE_FIELD = re.compile(
    r"(?:^|_)(?:sku|mpn|ean|gtin|upc|isbn|asin|barcode|artikelnummer|referencia)(?:\d*$|_)"
    r"|^model$|^(?:model|part|item|article|product)_(?:number|no|code)$"
)
CHUNK = re.compile(r"[a-z0-9]+(?:[-_./][a-z0-9]+)*", re.IGNORECASE)
MEASURE = re.compile(
    r"[\d./-]+(?:x[\d./]+)*-?(?:[a-z]{1,5}|gallons?|pieces?|inches|pounds?|ounces?)?", re.IGNORECASE
)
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
SHORTEST_CODE, SHORTEST_NUMBER = 4, 5
MOST_CODES = 3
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
            if CODE_FIELD.search(column_name(name))
            and field.kind in ("keyword", "number")
            and field.searchable
        ]

    def understand(self, request: Request) -> Request:
        chunks = CHUNK.findall(request.text)
        if ruled_out := find_negation(request.text):
            chunks = [chunk for chunk in chunks if chunk.lower() in ruled_out.wanted]
        # When it is the whole query, even "AB-C" or "WB 3201" is worth looking up.
        whole = " ".join(chunks)
        alone = bool(WHOLE_CODE.fullmatch(whole)) and len(whole) >= SHORTEST_CODE and not whole.isalpha()
        codes = [whole] if alone else [chunk for chunk in chunks if is_code(chunk)][:MOST_CODES]
        if not codes:
            return request
        # With the query's other words, or "case for X100V" would put the camera first.
        words = Vocabulary(self.index, request)
        rest = [
            c for c in chunks if not alone and c not in codes and (len(c) > 2) and c.lower() not in LABELS
        ]
        within = [*self.index.restrictions(request), *map(words.having, rest)]
        searches = [
            (request, {"query": {"bool": {"filter": [clause, *within]}}}, MOST_PRODUCTS + 1)
            for clause in (self._as_identifier(codes), _in_title(words, codes))
        ]
        found = next((ids for ids in self.index.search(searches) if 0 < len(ids) <= MOST_PRODUCTS), None)
        if not found:
            return request
        return self.changed(
            request, f"Exact matches of {', '.join(codes)} come first.", *map(ExactMatch, sorted(found))
        )

    def _as_identifier(self, codes: Sequence[str]) -> Json:
        forms = {form for code in codes for form in spellings(code)}
        cased = sorted({form for plain in forms for form in (plain, plain.upper(), plain.lower())})
        # "1984" is a title before it is a row's number.
        as_ids = [form for form in cased if not form.isdigit() or len(form) >= SHORTEST_NUMBER]
        return _any([self.index.by_id(as_ids), *(_equal(field, cased) for field in self._fields)])


def _in_title(words: Vocabulary, codes: Sequence[str]) -> Json:
    named = [_any([words.phrase(form, in_title=True) for form in spellings(code)]) for code in codes]
    return {"bool": {"filter": named}}


def is_code(chunk: str) -> bool:
    if chunk.isdigit():
        return len(chunk) > SHORTEST_NUMBER
    return len(chunk) >= SHORTEST_CODE and any(map(str.isdigit, chunk)) and not MEASURE.fullmatch(chunk)


def spellings(code: str) -> list[str]:
    """WH-1000XM4 is also written WH1000XM4, and the other way round."""
    joined = re.sub(r"[-_./ ]", "", code)
    parted = (re.sub(r"(?<=[a-zA-Z])(?=\d)", mark, joined, count=1) for mark in " -")
    return list(dict.fromkeys([code, joined, *parted]))


def _equal(field: Field, forms: Sequence[str]) -> Json:
    if field.analysed:
        return _any([phrase_match(form, [field.path]) for form in forms])
    if field.keyed:
        forms = sorted(set(map(field.key, forms)))
    return {"terms": {field.folded or field.path: field.possible_codes(forms)}}


def _any(clauses: Sequence[Json]) -> Json:
    return {"bool": {"should": list(clauses), "minimum_should_match": 1}}
