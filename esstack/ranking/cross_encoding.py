"""Reranks the head with a cross-encoder, blended with what retrieval thought."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esstack.models.cross_encoder import CrossEncoder
from esstack.models.info import Floats
from esstack.ranking.fusion import linear_fusion
from esstack.records import Product, Ranking, Request, Step

USUAL_QUERY_WORDS = 10


@dataclass
class CrossEncoderReranker:
    load: Callable[[], CrossEncoder]
    depth: int
    tokens: int
    blend: float
    retrieval_weights: Mapping[str, float]
    """The earlier stages, by name, whose scores make up the rest of the blend."""
    text_style: str = "compact"
    name: str = "cross_encoder"

    @cached_property
    def model(self) -> CrossEncoder:
        return self.load()

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [
            self.reorder(ranking, self.logits(request.text, ranking.head(self.depth)))
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def logits(self, query: str, products: Sequence[Product]) -> Floats:
        # A long query gets room of its own, so that it does not crowd the product out.
        tokens = self.tokens + 2 * max(0, len(query.split()) - USUAL_QUERY_WORDS)
        return self.model.logits(query, [product.model_text(self.text_style) for product in products], tokens)

    def reorder(self, ranking: Ranking, logits: ArrayLike) -> Ranking:
        """`logits` belong to the top of `ranking`, in its order."""
        scores = np.asarray(logits, np.float64)
        ids = ranking.ids[: len(scores)]
        if self.blend < 1 and ids:
            prior = self._retrieval_scores(ranking)
            scores = self.blend * standardised(scores)
            scores += (1 - self.blend) * standardised(np.array([prior.get(id, 0.0) for id in ids]))
        return ranking.with_head(Step.by_score(self.name, dict(zip(ids, scores.tolist(), strict=True))))

    def _retrieval_scores(self, ranking: Ranking) -> Mapping[str, float]:
        lists = [step for step in ranking.steps if step.name in self.retrieval_weights]
        if not lists:  # Someone's own retriever: only its order is sure to mean anything.
            return {id: -np.log(rank) for rank, id in enumerate(ranking.ids, 1)}
        return linear_fusion(lists, [self.retrieval_weights[step.name] for step in lists])


def standardised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((values - values.mean()) / max(values.std(), 1e-9))
