"""Reranks the head with a cross-encoder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from esstack.models.cross_encoder import CrossEncoder
from esstack.models.info import Floats
from esstack.models.shelf import ModelShelf
from esstack.models.text import condense, model_text, needless_words
from esstack.ranking.blending import Blend
from esstack.records import Product, Ranking, Request, Step, TextStyle

USUAL_QUERY_WORDS = 6
TOKENS_PER_WORD = 2
BYTES_PER_WORD = 8


@dataclass(frozen=True)
class Reading:
    """How much of a product the model reads, and in what form."""

    tokens: int
    condensed: bool = False
    style: TextStyle = "plain"

    def budget(self, query: str) -> int:
        """A long query gets room of its own, so that it does not crowd the product out."""
        words = max(
            len(query.split()), len(" ".join(query.split()).encode()) // BYTES_PER_WORD
        )  # Japanese has no spaces.
        return self.tokens + TOKENS_PER_WORD * max(0, words - USUAL_QUERY_WORDS)

    def texts(self, query: str, products: Sequence[Product]) -> list[str]:
        if not self.condensed:
            return [model_text(product, self.style) for product in products]
        asked = set(re.findall(r"\w+", query.lower())) | set(query.lower().split())
        return [condense(model_text(p, self.style), self.tokens, needless_words(p, asked)) for p in products]


@dataclass
class CrossEncoderReranker:
    models: ModelShelf
    model_name: str
    depth: int
    reading: Reading
    blend: Blend
    name: str = "cross_encoder"

    @property
    def model(self) -> CrossEncoder:
        return self.models.cross_encoder(self.model_name)

    def prepare(self) -> None:
        self.models.start_loading(CrossEncoder, self.model_name)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [
            self.reorder(request.text, ranking, self.logits(request.text, ranking.head(self.depth)))
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def reorder(self, query: str, ranking: Ranking, logits: Sequence[float] | Floats) -> Ranking:
        return ranking.with_head(Step.by_score(self.name, self.blend.scores(query, ranking, logits)))

    def logits(self, query: str, products: Sequence[Product]) -> Floats:
        return self.model.logits(query, self.reading.texts(query, products), self.reading.budget(query))
