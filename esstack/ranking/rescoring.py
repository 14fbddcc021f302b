"""The stage `rescore`: what can be told of the head without a model. The cross-encoder adds its logits to that."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from esstack.core import LIST_SEPARATOR, Product, Ranking, Request, Step
from esstack.core.annotations import Negation, PreferredValue
from esstack.ranking.contracts import Reranker
from esstack.ranking.fusion import linear_fusion
from esstack.ranking.understanding.negation_score import negation_score, on_subject

Vector = NDArray[np.float64]

WORD = re.compile(r"\w+")
SIMILARITY_EXPONENT = 4  # Only titles that are much alike count as neighbours.
SHRINKAGE = 0.3**SIMILARITY_EXPONENT  # A product whose best likeness is below 0.3 is barely moved.
MAX_NEIGHBOURS = 200  # The comparison is of all with all.
NEGATION_DEPTH_FACTOR = 2
SHORTLIST_SHARE = (
    0.6  # Before the model has read it, a product's silence may mean that it is off the subject.
)
SUBJECT_SHARE = 0.8
PREFERENCE = 0.5
KNOWN_ITEM, FEWEST_TITLE_WORDS = 3.0, 4


@dataclass(frozen=True)
class ScoreInterpolation:
    """Joins a model's scores with what retrieval knew. On product data the model alone can lose to BM25."""

    model_share: float
    """At 1 the raw logits alone decide."""
    retrieval_weights: Mapping[str, float]
    """The earlier stages, by name, whose scores make up the rest."""
    neighbour_weight: float = 0.0
    negation_weight: float = 0.0
    """Retrieval and models alike read "without lid" much as "lid"."""

    def scores(self, request: Request, ranking: Ranking, logits: Mapping[str, float]) -> dict[str, float]:
        scores, ids = np.array(list(logits.values()), np.float64), list(logits)
        if self.model_share < 1 and ids:
            products = [ranking.products[id] for id in ids]
            prior = standardised(self.retrieval_scores(ranking, ids))
            scores = self.model_share * standardised(scores) + (1 - self.model_share) * prior
            if self.neighbour_weight:
                near = slice(MAX_NEIGHBOURS)
                titles = tuple(product.title for product in products[near])
                scores[near] += self.neighbour_weight * (neighbour_shares(titles) @ scores[near])
            if negation := request.find(Negation):
                # Every score so far also rewards the word that was ruled out. The wanted words alone do not.
                subject = np.array([on_subject(product, negation) for product in products])
                verdicts = negation_scores(request, products) + SUBJECT_SHARE * subject
                scores += self.negation_weight * max(scores.std(), 0.5) * verdicts
            scores += KNOWN_ITEM * known_items(request, products)
            if preferred := request.find_all(PreferredValue):
                scores += PREFERENCE * np.array([is_preferred(product, preferred) for product in products])
        return dict(zip(ids, scores.tolist(), strict=True))

    def retrieval_scores(self, ranking: Ranking, ids: Sequence[str]) -> Vector:
        lists = [step for step in ranking.steps if step.name in self.retrieval_weights]
        if not lists:  # Someone's own retriever: only its order is sure to mean anything.
            return np.array(list(Step.in_order("", ids).scores.values()))
        fused = linear_fusion(lists, [self.retrieval_weights[step.name] for step in lists])
        return np.array([fused.get(id, 0.0) for id in ids])


@dataclass(frozen=True)
class Rescorer(Reranker):
    """Chooses what the cross-encoder reads, and orders it as if the model had no share."""

    interpolation: ScoreInterpolation
    depth: int
    name = "rescore"

    @cached_property
    def key(self) -> Hashable:
        return self.name, self.depth, repr(self._without_model)

    @cached_property
    def _without_model(self) -> ScoreInterpolation:
        return replace(self.interpolation, model_share=0)

    def depth_for(self, request: Request) -> int:
        return self.depth * (NEGATION_DEPTH_FACTOR if request.find(Negation) else 1)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        reranked = []
        for request, ranking in zip(requests, rankings, strict=True):
            no_logits = dict.fromkeys(self._shortlist(request, ranking), 0.0)
            scores = self._without_model.scores(request, ranking, no_logits)
            reranked.append(ranking.with_head(Step.by_score(self.name, scores)).with_matches_first())
        return reranked

    def _shortlist(self, request: Request, ranking: Ranking) -> Sequence[str]:
        """For a negation, retrieval's top is full of what was ruled out."""
        ids = ranking.ids[: self.depth_for(request)]
        if len(ids) <= self.depth:
            return ids
        scores = standardised(self.interpolation.retrieval_scores(ranking, ids))
        scores += (
            SHORTLIST_SHARE
            * self.interpolation.negation_weight
            * negation_scores(request, ranking.head(len(ids)))
        )
        return [ids[at] for at in sorted(np.argsort(-scores, kind="stable")[: self.depth])]


def negation_scores(request: Request, products: Sequence[Product]) -> Vector:
    negation = request.find(Negation)
    return np.array([negation_score(product, negation) if negation else 0.0 for product in products])


def known_items(request: Request, products: Sequence[Product]) -> Vector:
    """Whoever types several of a title's first words, however spaced, wants that very product."""
    words = WORD.findall(request.text.lower())
    if len(words) < FEWEST_TITLE_WORDS:
        return np.zeros(len(products))
    start, titles = "".join(words), ("".join(WORD.findall(product.title.lower())) for product in products)
    return np.array([title.startswith(start) for title in titles], float)


def is_preferred(product: Product, preferred: Sequence[PreferredValue]) -> bool:
    return any(each.value in product.value(each.field).split(LIST_SEPARATOR) for each in preferred)


def standardised(values: Vector) -> Vector:
    return np.asarray((values - values.mean()) / max(values.std(), 1e-9))


@lru_cache(maxsize=32)
def neighbour_shares(titles: tuple[str, ...]) -> Vector:
    """Row i averages over the products whose titles are like i's: like products tend to be alike in relevance."""
    columns: dict[str, int] = {}
    words = [[columns.setdefault(w, len(columns)) for w in WORD.findall(title.lower())] for title in titles]
    has_word = np.zeros((len(titles), len(columns)))
    for row, present in zip(has_word, words, strict=True):
        row[present] = 1
    counts = has_word.sum(axis=1).clip(1)
    # einsum keeps to this thread; a matrix product would wake BLAS threads that then spin on the model's cores.
    likeness = (
        np.einsum("iw,jw->ij", has_word, has_word) / np.sqrt(np.outer(counts, counts))
    ) ** SIMILARITY_EXPONENT
    np.fill_diagonal(likeness, 0)
    return np.asarray(likeness / (likeness.sum(axis=1, keepdims=True) + SHRINKAGE))
