"""Whether a product has what a query rules out, or says that it has not."""

import re
from functools import lru_cache

from esstack.core import Product
from esstack.core.annotations import Negation
from esstack.ranking.understanding.negated_words import WORD

DENIED_BEFORE = re.compile(
    r"\b(?:non|anti)[ -]$|\b(?:no|not|without|w/o|zero|never|free (?:of|from)|sin|libre de)[ -]{1,2}"
    r"(?:(?!(?:with|but|has|includes?|con|pero)\b)\w+[ ,/&-]{1,3}){0,3}$"
)
DENIED_AFTER = re.compile(
    # "Gluten and dairy free" denies both, but "with straw, BPA free" only the last.
    r"\w*(?:(?:, \w+)*,?(?: and | or | ?[&/] ?)\w+)?[ -]?free\b(?! (?:shipping|gift|bonus))"
    r"|\w*\W{0,3}(?:\w+\W{1,3}){0,2}(?:not (?:included|needed|required)|sold separately|no incluid)"
    r"|less\b|[ -]?(?:resistant|proof)"
)
DENYING_PREFIX = re.compile(r"\b(?:non|un|anti)$")
CONTEXT_CHARACTERS = 50
BODY_CHARACTERS = 2000
BODY_SHARE = 0.8  # A title states what a product is; its description mentions much else.
DENIAL = 0.5  # Most products that are silent about a thing lack it too.


def negation_score(product: Product, negation: Negation) -> float:
    """From -1, for a product that has what is ruled out, to `DENIAL`, for one that says it has not."""
    title = f"{product.title} {product.color}".lower()
    body = f"{product.bullets} {product.description}"[:BODY_CHARACTERS].lower()
    verdicts = []
    for thing in map(_forms, negation.unwanted):
        verdict = _stance(thing, title) or BODY_SHARE * _stance(thing, body)
        verdicts.append(verdict * (DENIAL * on_subject(product, negation) if verdict > 0 else 1))
    return min(verdicts) if min(verdicts) < 0 else sum(verdicts) / len(verdicts)


def on_subject(product: Product, negation: Negation) -> float:
    """The share of the wanted words in its title: a non-slip mat is no "non-slip floor tile"."""
    title, words = product.title.lower(), re.findall(WORD, negation.wanted)
    words = [word for word in words if len(word) > 2] or words
    return sum(bool(_forms(word).search(title)) for word in words) / len(words)


@lru_cache(maxsize=1024)
def _forms(word: str) -> re.Pattern[str]:
    stem = re.sub(r"(?<=\w{3})(?:ies|ing|ves|y|es|ed|er|ers|e|s)$", "", word)
    endings = "ies|ing|ves|fe?|y|es|ed|ers?|e|s"
    return re.compile(rf"{re.escape(stem)}(?:{endings})?(?=\b|less|free|proof)")


def _stance(pattern: re.Pattern[str], text: str) -> int:
    """1 if the text denies the thing anywhere, -1 if it only mentions it, 0 if it is silent."""
    stance = 0
    for match in pattern.finditer(text):
        before = text[max(0, match.start() - CONTEXT_CHARACTERS) : match.start()]
        glued = before[-1:].isalpha()
        if glued and not DENYING_PREFIX.search(before):
            continue
        if glued or DENIED_BEFORE.search(before) or DENIED_AFTER.match(text, match.end()):
            return 1
        stance = -1
    return stance
