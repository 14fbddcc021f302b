"""Joins a model's scores with what retrieval knew. On product data the model alone can lose to BM25."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esstack.negation import find_negation, freedom
from esstack.ranking.fusion import linear_fusion
from esstack.records import Ranking, Step

Vector = NDArray[np.float64]

WORD = re.compile(r"\w+")
SHARPNESS = 4  # Only titles that are much alike count as neighbours.
DOUBT = 0.3**SHARPNESS  # A product whose best likeness is below 0.3 is barely moved.
MAX_NEIGHBOURS = 200  # The comparison is of all with all.


@dataclass(frozen=True)
class Blend:
    model_share: float
    """At 1 the raw logits alone decide."""
    retrieval_weights: Mapping[str, float]
    """The earlier stages, by name, whose scores make up the rest."""
    neighbour_weight: float = 0.0
    negation_weight: float = 0.0
    """Retrieval and models alike read "without lid" much as "lid"."""

    def scores(self, query: str, ranking: Ranking, logits: ArrayLike) -> dict[str, float]:
        """`logits` belong to the top of `ranking`, in its order."""
        scores = np.asarray(logits, np.float64)
        ids = ranking.ids[: len(scores)]
        if self.model_share < 1 and ids:
            prior = standardised(self.retrieval_scores(ranking, ids))
            scores = self.model_share * standardised(scores) + (1 - self.model_share) * prior
            if self.neighbour_weight:
                near = slice(MAX_NEIGHBOURS)
                titles = [ranking.products[id].title for id in ids[near]]
                scores[near] += self.neighbour_weight * (neighbour_shares(titles) @ scores[near])
            if self.negation_weight and (negation := find_negation(query)):
                freedoms = np.array([freedom(ranking.products[id], negation) for id in ids])
                scores += self.negation_weight * max(scores.std(), 0.5) * freedoms
        return dict(zip(ids, scores.tolist(), strict=True))

    def retrieval_scores(self, ranking: Ranking, ids: Sequence[str]) -> Vector:
        lists = [step for step in ranking.steps if step.name in self.retrieval_weights]
        if not lists:  # Someone's own retriever: only its order is sure to mean anything.
            return np.array(list(Step.in_order("", ids).scores.values()))
        fused = linear_fusion(lists, [self.retrieval_weights[step.name] for step in lists])
        return np.array([fused.get(id, 0.0) for id in ids])


def standardised(values: Vector) -> Vector:
    return np.asarray((values - values.mean()) / max(values.std(), 1e-9))


def neighbour_shares(titles: Sequence[str]) -> Vector:
    """Row i averages over the products whose titles are like i's: like products tend to be alike in relevance."""
    columns: dict[str, int] = {}
    words = [[columns.setdefault(w, len(columns)) for w in WORD.findall(title.lower())] for title in titles]
    has_word = np.zeros((len(titles), len(columns)))
    for row, present in zip(has_word, words, strict=True):
        row[present] = 1
    counts = has_word.sum(axis=1).clip(1)
    # einsum keeps to this thread; a matrix product would wake BLAS threads that then spin on the model's cores.
    likeness = (np.einsum("iw,jw->ij", has_word, has_word) / np.sqrt(np.outer(counts, counts))) ** SHARPNESS
    np.fill_diagonal(likeness, 0)
    return np.asarray(likeness / (likeness.sum(axis=1, keepdims=True) + DOUBT))
