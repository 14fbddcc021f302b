"""Reranks the head with a cross-encoder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from esstack.core.records import Product, Ranking, Request, Step, TextStyle
from esstack.models.cross_encoder import CrossEncoder
from esstack.models.info import Floats
from esstack.models.model_cache import ModelCache
from esstack.models.text import condense, model_text, needless_words
from esstack.ranking.interpolation import ScoreInterpolation
from esstack.ranking.kit import Kit

USUAL_QUERY_WORDS = 6
TOKENS_PER_WORD = 2
BYTES_PER_WORD = 8
NEGATION_REACH = 2


@dataclass(frozen=True)
class PairTruncation:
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
    models: ModelCache
    model_name: str
    depth: int
    reading: PairTruncation
    blend: ScoreInterpolation
    name: str = "cross_encoder"
    known: dict[tuple[str, str], float] | None = None
    """Logits by query and product text, for whoever ranks the same queries many times over."""

    @property
    def model(self) -> CrossEncoder:
        return self.models.cross_encoder(self.model_name)

    def prepare(self) -> None:
        self.models.start_loading(CrossEncoder, self.model_name)

    def remembering(self, memory: dict[object, dict[tuple[str, str], float]]) -> Self:
        """Stages that share a memory, a model and a reading score each pair once."""
        return replace(self, known=memory.setdefault((self.model_name, self.reading), {}))

    def depth_for(self, request: Request) -> int:
        return self.depth * (NEGATION_REACH if request.negation else 1)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        reranked = []
        for request, ranking in zip(requests, rankings, strict=True):
            products = self.blend.shortlist(request, ranking, self.depth_for(request), self.depth)
            logits = self.read(request, products)
            step = Step.by_score(self.name, self.blend.scores(request, ranking, logits))
            reranked.append(ranking.with_head(replace(step, logits=logits)))
        return reranked

    def read(self, request: Request, products: Sequence[Product]) -> dict[str, float]:
        """Logits by id, in the products' order."""
        groups = defaultdict(list)
        for product in products:
            groups[nearest_wording(request, product)].append(product)
        logits = {
            product.id: logit
            for query, group in groups.items()
            for product, logit in zip(group, self.logits(query, group).tolist(), strict=True)
        }
        return {product.id: logits[product.id] for product in products}

    def logits(self, query: str, products: Sequence[Product]) -> Floats:
        texts, budget = self.reading.texts(query, products), self.reading.budget(query)
        if self.known is None:
            return self.model.logits(query, texts, budget)
        new = [text for text in texts if (query, text) not in self.known]
        self.known.update(
            zip(((query, text) for text in new), self.model.logits(query, new, budget), strict=True)
        )
        return np.array([self.known[query, text] for text in texts], np.float32)


def nearest_wording(request: Request, product: Product) -> str:
    """The model does not know the shop's synonyms, so it is asked in the product's own words."""
    if not request.wordings:
        return request.text
    title, text = product.title.casefold(), product.text().casefold()

    def share(wording: str) -> float:
        words = [re.compile(rf"\b{re.escape(word)}") for word in wording.casefold().split()]
        return sum(bool(word.search(title)) + bool(word.search(text)) for word in words) / len(words)

    return max((request.text, *request.wordings), key=share)


def cross_encoder_stage(kit: Kit) -> CrossEncoderReranker | None:
    choices = kit.choices
    if choices.reranker == "none":
        return None
    reading = PairTruncation(choices.rerank_tokens, choices.condense, kit.index.text_style)
    return CrossEncoderReranker(kit.models, choices.reranker, choices.rerank_depth, reading, kit.blend)
