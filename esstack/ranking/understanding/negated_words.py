"""Finds what a query rules out. English and Spanish."""

import re
from functools import lru_cache

from esstack.core import Request
from esstack.core.annotations import Negation

WORD = r"[^\W_]+"
# After "without" a phrase runs on; "no", "non" and "not" bind one word, unless the query ends with the phrase.
BOUNDARY = r"with|for|in|on|to|that|but|from|by|under|without|no|not|non|con|para|en|que|sin"
ARTICLES = r"(?:(?:an?|the|any|added|included?|including|made|of|with|from|el|la|los|las|una?)\s+)*"
PHRASE = rf"(?!(?:{BOUNDARY})\b){WORD}(?:(?:[ -]|\s(?:or|and|o|y|ni)\s)(?!(?:{BOUNDARY}|or|and|o|y|ni)\b){WORD}){{0,2}}"
NOT_A_NEGATION = r"(?![\s.-]*\d|[ -]*(?:show|frost|name|man|mans|doubt)\b)"
NEGATION = re.compile(
    rf"\b(?:without|w/o|with no|sin(?= \D))\s+{ARTICLES}(?P<long>{PHRASE})"
    rf"|(?<=\S )(?:no|not){NOT_A_NEGATION}\s+{ARTICLES}(?P<last>{PHRASE})\s*$"
    rf"|\b(?:no|non|not){NOT_A_NEGATION}[ -]+{ARTICLES}(?P<short>{WORD})"
)
# "Food is not enough" and "do not disturb sign" are sentences.
SENTENCE = re.compile(r"\b(?:is|am|do|does|did|will|can|was|shall|shalt|must|me|you|it's|i'm) not\b")


def negations_in(query: str) -> list[re.Match[str]]:
    """In the query in lower case. Each ends with the phrase that it rules out."""
    return list(NEGATION.finditer(_without_sentences(query)))


def negated_phrases(query: str) -> list[str]:
    phrases = [match["long"] or match["last"] or match["short"] for match in negations_in(query)]
    return [part for phrase in phrases for part in re.split(r" (?:or|and|o|y|ni) ", phrase)]


@lru_cache(maxsize=1024)
def find_negation(query: str) -> Negation | None:
    phrases, wanted = negated_phrases(query), " ".join(NEGATION.sub(" ", _without_sentences(query)).split())
    if not phrases or not re.search(WORD, wanted):
        return None
    return Negation(wanted, tuple(dict.fromkeys(_thing(phrase, wanted) for phrase in phrases)))


def wanted_words(text: str, request: Request) -> str:
    """A wording of the request, without what it rules out."""
    negation = request.find(Negation) and find_negation(text)
    return negation.wanted if negation else text


def _without_sentences(query: str) -> str:
    return SENTENCE.sub(" ", " ".join(query.lower().split()))


def _thing(phrase: str, wanted: str) -> str:
    """Its first word of substance. Later ones are as often what is wanted: "pan without coating cast iron"."""
    words = re.findall(WORD, phrase)
    telling = [word for word in words if len(word) > 1 and word not in wanted.split()]
    return str((telling or words)[0])
