"""Ids, SKUs and model codes, which match by their parts and their beginnings, with any separators."""

import re

from esstack.core import Product
from esstack.core.field_names import column_name

CODE_FIELD = re.compile(
    r"(?:^|_)(?:sku|mpn|ean|gtin|upc|isbn|asin|barcode|artikelnummer|referencia)(?:\d*$|_)"
    r"|^model$|^(?:model|part|item|article|product)_(?:number|no|code)$"
)
CHUNK = re.compile(r"[a-z0-9]+(?:[-_./][a-z0-9]+)*", re.IGNORECASE)
SIZE = re.compile(
    r"[\d./-]+(?:x[\d./]+)*-?(?:[a-z]{1,5}|gallons?|pieces?|inches|pounds?|ounces?)?|\d{1,2}-(?:[a-z]+|in-1)",
    re.IGNORECASE,
)
AFTER_A_SEPARATOR = re.compile(r"(?<![^\W_])[^\W_]")
WHERE_A_PART_BEGINS = re.compile(r"(?<![a-z])[a-z]|(?<!\d)\d")
SHORTEST_PART, SHORTEST_CODE, SHORTEST_NUMBER, LONGEST_CODE = 3, 4, 5, 40


def is_code(chunk: str) -> bool:
    if chunk.isdigit():
        return len(chunk) > SHORTEST_NUMBER
    return len(chunk) >= SHORTEST_PART and any(map(str.isdigit, chunk)) and not SIZE.fullmatch(chunk)


def holds_codes(field: str) -> bool:
    return bool(CODE_FIELD.search(column_name(field)))


def squeezed(code: str) -> str:
    return re.sub(r"[\W_]", "", code.casefold())


def code_terms(product: Product) -> list[str]:
    """Each code from each of its parts on: WH-1000XM5 is also 1000xm5 and xm5. A query is a beginning of one."""
    values = [value for name, value in product.attributes.items() if holds_codes(name)]
    own = [
        product.id,
        *(str(one) for value in values for one in (value if isinstance(value, list) else [value])),
    ]
    # An id such as B07XM5K2 has no parts but those that its separators mark.
    starts = [(code.casefold(), AFTER_A_SEPARATOR) for code in own if any(map(str.isdigit, code))]
    starts += [
        (chunk, WHERE_A_PART_BEGINS) for chunk in CHUNK.findall(product.title.lower()) if _is_model(chunk)
    ]
    tails = (
        squeezed(code[part.start() :])
        for code, beginning in starts
        if len(code) <= LONGEST_CODE
        for part in beginning.finditer(code)
    )
    return sorted({tail for tail in tails if len(tail) >= SHORTEST_PART})


def _is_model(chunk: str) -> bool:
    return not chunk.isalpha() and is_code(chunk)
