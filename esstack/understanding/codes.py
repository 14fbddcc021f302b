"""Puts first the products whose id, SKU or model code the query names."""

import re
from collections.abc import Sequence

from esstack.elastic.fields import Field
from esstack.elastic.index import SearchIndex
from esstack.elastic.requests import Json
from esstack.elastic.words import Words
from esstack.field_names import column_name
from esstack.records import Request
from esstack.understanding.base import EachRewriter

CODE_FIELD = re.compile(
    r"(?:^|_)(?:sku|mpn|ean|gtin|upc|isbn|asin|barcode|artikelnummer|referencia)(?:\d*$|_)"
    r"|^model$|^(?:model|part|item|article|product)_(?:number|no|code)$"
)
CHUNK = re.compile(r"[a-z0-9]+(?:[-_./][a-z0-9]+)*", re.IGNORECASE)
MEASURE = re.compile(
    r"[\d./-]+(?:x[\d./]+)*-?(?:[a-z]{1,5}|gallons?|pieces?|inches|pounds?|ounces?)?", re.IGNORECASE
)
SHORTEST_CODE, SHORTEST_NUMBER = 4, 5
MOST_CODES = 3
MOST_PRODUCTS = 20
"""A code that more products have, such as "usb3", tells them apart no better than any word."""


class Codes(EachRewriter):
    name = "codes"

    def __init__(self, index: SearchIndex) -> None:
        self.index = index
        self._fields = [
            field
            for name, field in index.fields.items()
            if CODE_FIELD.search(column_name(name)) and field.kind in ("keyword", "number")
        ]

    def understand(self, request: Request) -> Request:
        chunks = CHUNK.findall(request.text)
        # Alone, even "AB-C" or "12-345" is worth looking up as an id.
        alone = len(chunks) == 1 and not chunks[0].isalpha() and len(chunks[0]) >= SHORTEST_NUMBER
        codes = (chunks if alone else [chunk for chunk in chunks if is_code(chunk)])[:MOST_CODES]
        if not codes:
            return request
        within = self.index.restrictions(request)
        searches = [
            (request, {"query": {"bool": {"filter": [clause, *within]}}}, MOST_PRODUCTS + 1)
            for clause in (self._as_identifier(codes), self._in_text(request, codes))
        ]
        found = next((ids for ids in self.index.search(searches) if 0 < len(ids) <= MOST_PRODUCTS), None)
        if not found:
            return request
        return self.changed(
            request, f"Exact matches of {', '.join(codes)} come first.", first=tuple(sorted(found))
        )

    def _as_identifier(self, codes: Sequence[str]) -> Json:
        cased = list({form for code in codes for form in (code, code.upper(), code.lower())})
        clauses = [clause for field in self._fields for code in codes if (clause := _equal(field, code))]
        return _any([self.index.by_id(cased), *clauses])

    def _in_text(self, request: Request, codes: Sequence[str]) -> Json:
        """With the query's other words, or "case for X100V" would put the camera first."""
        words = Words(self.index, request)
        named = [_any([words.phrase(form, in_title=True) for form in spellings(code)]) for code in codes]
        rest = [word for word in request.text.split() if len(word) > 3 and not any(c in word for c in codes)]
        return {"bool": {"filter": [*named, *map(words.having, rest)]}}


def is_code(chunk: str) -> bool:
    if chunk.isdigit():
        return len(chunk) > SHORTEST_NUMBER
    return len(chunk) >= SHORTEST_CODE and any(map(str.isdigit, chunk)) and not MEASURE.fullmatch(chunk)


def spellings(code: str) -> list[str]:
    """WH-1000XM4 is also written WH1000XM4, and the other way round."""
    joined = re.sub(r"[-_./]", "", code)
    return list(dict.fromkeys([code, joined, re.sub(r"(?<=[a-zA-Z])(?=\d)", " ", joined, count=1)]))


def _equal(field: Field, code: str) -> Json | None:
    if field.kind == "number":
        return {"term": {field.path: code}} if code.isdigit() and len(code) < 16 else None
    if field.analysed:
        return {"match_phrase": {field.path: code}}
    return {"terms": {field.folded or field.path: list({code, code.upper(), code.lower()})}}


def _any(clauses: Sequence[Json]) -> Json:
    return {"bool": {"should": list(clauses), "minimum_should_match": 1}}
