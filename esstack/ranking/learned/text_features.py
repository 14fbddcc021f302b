"""Features from reading the candidates: how each meets the query's words, and how like the best ones it is."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from esstack.core import Product, Request
from esstack.core.annotations import Negation
from esstack.index.words.analysis import python_analyzer
from esstack.ranking.learned.columns import Columns
from esstack.ranking.rescoring import Vector, negation_scores, neighbour_shares

# What follows says what a thing is for or comes with, not what it is.
QUALIFIER = re.compile(
    r"\s(?:for|with|compatible|fits?|without|by|para|con|sin)\s|[,(|]|\s-\s", re.IGNORECASE
)


def text_features(request: Request, products: Sequence[Product], language: str, prior: Vector) -> Columns:
    analyze = python_analyzer(language)
    text = negation.wanted if (negation := request.find(Negation)) else request.text
    asked, subject = analyze(text).split(), analyze(QUALIFIER.split(text)[0]).split()[-1:]
    titles = [analyze(product.title).split() for product in products]
    leads = [analyze(QUALIFIER.split(product.title)[0]).split() for product in products]
    # A word that every candidate has tells none apart.
    rarity = {w: np.log((len(titles) + 1) / (0.5 + sum(w in title for title in titles))) + 0.1 for w in asked}

    def share(wanted: Sequence[object], found: Sequence[Sequence[object]]) -> Vector:
        return np.array([np.mean([w in own for w in wanted]) if wanted else np.nan for own in found])

    def asked_for(part: Callable[[Product], str]) -> Vector:
        terms = [analyze(part(product)).split() for product in products]
        return np.array([np.mean([term in asked for term in own]) if own else np.nan for own in terms])

    belief = np.exp(prior - prior.max())
    return {
        "query words in title": share(asked, titles),
        "rare query words in title": np.array([sum(r for w, r in rarity.items() if w in t) for t in titles])
        / max(sum(rarity.values()), 1e-9),
        "query words in lead": share(asked, leads),
        "query pairs in title": share(list(pairwise(asked)), [list(pairwise(title)) for title in titles]),
        "query numbers in title": share([word for word in asked if word[0].isdigit()], titles),
        "subject in lead": share(subject, leads),
        "subject ends lead": share(subject, [lead[-1:] for lead in leads]),
        "subject in category": share(subject, [analyze(product.category).split() for product in products]),
        "brand asked for": asked_for(lambda product: product.brand),
        "color asked for": asked_for(lambda product: product.color),
        "category asked for": asked_for(lambda product: product.category),
        "title length": np.array([len(title) for title in titles], np.float64),
        "free of what is ruled out": negation_scores(request, products),
        "like titles": neighbour_shares(tuple(product.title for product in products)) @ prior,
        "same category as the best": _agreement([product.category for product in products], belief),
        "same brand as the best": _agreement([product.brand for product in products], belief),
        "same words as the best": _centrality(titles, asked, belief),
    }


def _agreement(values: Sequence[str], belief: Vector) -> Vector:
    """The share of the other candidates' weight that has the same value."""
    totals: defaultdict[str, float] = defaultdict(float)
    for value, weight in zip(values, belief, strict=True):
        totals[value] += weight
    own = np.array([totals[value] if value else np.nan for value in values])
    return np.asarray((own - belief) / (belief.sum() - belief).clip(1e-9))


def _centrality(titles: Sequence[Sequence[str]], asked: Sequence[str], belief: Vector) -> Vector:
    """Relevance feedback: how far a title's other words are those of the best candidates."""
    words = [set(title).difference(asked) for title in titles]
    totals: defaultdict[str, float] = defaultdict(float)
    for own, weight in zip(words, belief, strict=True):
        for word in own:
            totals[word] += weight
    shared = [
        sum(totals[w] - weight for w in own) / max(len(own), 1) ** 0.5
        for own, weight in zip(words, belief, strict=True)
    ]
    return np.asarray(np.array(shared) / belief.sum())
