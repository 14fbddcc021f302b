"""Reranks the head with a cross-encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

from esstack.models.cross_encoder import CrossEncoder
from esstack.models.info import Floats
from esstack.models.shelf import ModelShelf
from esstack.models.text import condense, model_text
from esstack.ranking.blending import Blend
from esstack.records import Product, Ranking, Request, Step, TextStyle

USUAL_QUERY_WORDS = 6
TOKENS_PER_WORD = 2


@dataclass(frozen=True)
class Reading:
    """How much of a product the model reads, and in what form."""

    tokens: int
    condensed: bool = False
    style: TextStyle = "plain"

    def budget(self, query: str) -> int:
        """A long query gets room of its own, so that it does not crowd the product out."""
        return self.tokens + TOKENS_PER_WORD * max(0, len(query.split()) - USUAL_QUERY_WORDS)

    def text(self, product: Product) -> str:
        text = model_text(product, self.style)
        return condense(text, self.tokens) if self.condensed else text


@dataclass
class CrossEncoderReranker:
    models: ModelShelf
    model_name: str
    depth: int
    reading: Reading
    blend: Blend
    name: str = "cross_encoder"

    def prepare(self) -> None:
        self.models.start_loading(CrossEncoder, self.model_name)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        reranked = []
        for request, ranking in zip(requests, rankings, strict=True):
            logits = self.logits(request.text, ranking.head(self.depth))
            reranked.append(ranking.with_head(Step.by_score(self.name, self.blend.scores(ranking, logits))))
        return reranked

    def logits(self, query: str, products: Sequence[Product]) -> Floats:
        model = self.models.cross_encoder(self.model_name)
        return model.logits(query, list(map(self.reading.text, products)), self.reading.budget(query))
