"""What a model reads of a product."""

import re
from collections.abc import Collection, Set

from esstack.core import TEXT_FIELDS, Product, TextStyle

# Keeps "1/4", "2.5", "50%", "c++" and "#10" whole. Combining marks belong to their word.
WORD = re.compile(r"#?[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0e7f]+(?:[./]\d+)*(?:%|\+\+)?")
# "Gluten free, dairy free" must not turn into "gluten free dairy", nor "10 x 10" into "10 x".
MAY_REPEAT = frozenset({"free", "no", "non", "not", "without", "sin", "sans", "ohne", "senza", "sem", "x"})
FILLER = frozenset("a an and in is it its of or the this to your".split())  # noqa: SIM905
LONGEST_BRAND_WORDS = 3
CHARACTERS_PER_TOKEN = 10


def model_text(product: Product, style: TextStyle = "plain") -> str:
    if style == "reference":
        brand = product.brand and f"Brand: {product.brand}"
        parts = product.title, brand, product.bullets, product.description[:500]
        return " ".join(part for part in parts if part)[:2048]
    brand_is_in_title = product.brand.casefold() in product.title.casefold()
    return product.text([name for name in TEXT_FIELDS if name != "brand" or not brand_is_in_title])


def condense(text: str, tokens: int, needless: Collection[str] = ()) -> str:
    """Enough for `tokens`, without the punctuation and repeated words that fill a product listing.

    A cross-encoder ranks as well on 28 such tokens as on 48 plain ones. An encoder does worse on them.
    """
    seen = set(needless)
    words = []
    for word in WORD.findall(text, 0, tokens * CHARACTERS_PER_TOKEN):
        folded = word.lower()
        if folded not in seen or folded in MAY_REPEAT or folded[0].isdigit():
            seen.add(folded)
            words.append(word)
            if len(words) == tokens:
                break
    return " ".join(words) or text


def needless_words(product: Product, asked: Set[str]) -> Set[str]:
    """Filler, and a brand that was not asked for: an unknown name takes several tokens and says nothing."""
    brand = set(product.brand.lower().split())
    return (FILLER if brand & asked or len(brand) > LONGEST_BRAND_WORDS else FILLER | brand) - asked
