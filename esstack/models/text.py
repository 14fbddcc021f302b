"""What a model reads of a product."""

import re

from esstack.records import TEXT_FIELDS, Product, TextStyle

# Keeps "1/4", "2.5", "50%", "c++" and "#10" whole. Combining marks belong to their word.
WORD = re.compile(r"#?[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0e7f]+(?:[./]\d+)*(?:%|\+\+)?")
# "Gluten free, dairy free" must not turn into "gluten free dairy".
MAY_REPEAT = frozenset({"free", "no", "non", "not", "without", "sin", "sans", "ohne", "senza", "sem", "x"})
CHARACTERS_PER_TOKEN = 9


def model_text(product: Product, style: TextStyle = "plain") -> str:
    if style == "reference":
        brand = product.brand and f"Brand: {product.brand}"
        parts = product.title, brand, product.bullets, product.description[:500]
        return " ".join(part for part in parts if part)[:2048]
    brand_is_in_title = product.brand.casefold() in product.title.casefold()
    return product.text([name for name in TEXT_FIELDS if name != "brand" or not brand_is_in_title])


def condense(text: str, tokens: int) -> str:
    """Enough for `tokens`, without the punctuation and repeated words that fill a product listing.

    A cross-encoder ranks as well on 32 such tokens as on 48 plain ones. An encoder does worse on them.
    """
    seen = set()
    words = []
    for word in WORD.findall(text, 0, tokens * CHARACTERS_PER_TOKEN):
        folded = word.lower()
        if folded not in seen or folded in MAY_REPEAT:
            seen.add(folded)
            words.append(word)
    return " ".join(words) or text
