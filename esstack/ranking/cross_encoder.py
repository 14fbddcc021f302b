"""Reranks the head with a cross-encoder."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from esstack.core import Product, Ranking, Request, Step, TextStyle
from esstack.core.annotations import Synonym
from esstack.models.cross_encoder import CrossEncoder
from esstack.models.info import ModelInfo
from esstack.models.model_cache import ModelCache
from esstack.models.text import condense, model_text, needless_words
from esstack.ranking.contracts import Reranker
from esstack.ranking.rescoring import Rescorer, ScoreInterpolation
from esstack.ranking.stage_cache import cached

USUAL_QUERY_WORDS = 6
TOKENS_PER_WORD = 2
BYTES_PER_WORD = 8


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


@dataclass(frozen=True)
class CrossEncoderReranker(Reranker):
    models: ModelCache
    truncation: PairTruncation
    interpolation: ScoreInterpolation
    model_name: str
    depth: int
    name: str = "cross_encoder"

    @cached_property
    def key(self) -> Hashable:
        return self.name, self.model_name, self.depth, self.truncation, repr(self.interpolation)

    @property
    def model(self) -> CrossEncoder:
        return self.models.cross_encoder(self.model_name)

    def model_info(self) -> ModelInfo:
        return self.model.info

    def prepare(self) -> None:
        self.models.start_loading(CrossEncoder, self.model_name)

    def warm_up(self) -> None:
        self.logits("warm up", [Product("", f"warm up {number}") for number in range(self.depth)])

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        reranked = []
        for request, ranking in zip(requests, rankings, strict=True):
            # In retrieval's order, or the rescoring would count twice.
            retrieved = next(step for step in reversed(ranking.steps) if step.name != Rescorer.name)
            head = set(ranking.ids[: self.depth])
            logits = self.read(request, [ranking.products[id] for id in retrieved.ids if id in head])
            step = Step.by_score(self.name, self.interpolation.scores(request, ranking, logits))
            reranked.append(ranking.with_head(replace(step, logits=logits)).with_matches_first())
        return reranked

    def read(self, request: Request, products: Sequence[Product]) -> dict[str, float]:
        """Logits by id, in the products' order."""
        groups = defaultdict(list)
        for product in products:
            groups[nearest_wording(request, product)].append(product)
        logits = {
            product.id: logit
            for query, group in groups.items()
            for product, logit in zip(group, self.logits(query, group), strict=True)
        }
        return {product.id: logits[product.id] for product in products}

    def logits(self, query: str, products: Sequence[Product]) -> list[float]:
        def score(pairs: list[tuple[str, str]]) -> list[float]:
            return list(
                self.model.logits(query, [text for _, text in pairs], self.truncation.budget(query)).tolist()
            )

        pairs = [(query, text) for text in self.truncation.texts(query, products)]
        return cached((self.model_name, self.truncation), pairs, score)


def nearest_wording(request: Request, product: Product) -> str:
    """The model does not know the shop's synonyms, so it is asked in the product's own words."""
    if not (synonyms := request.find_all(Synonym)):
        return request.text
    title, text = product.title.casefold(), product.text().casefold()

    def share(wording: str) -> float:
        words = [re.compile(rf"\b{re.escape(word)}") for word in wording.casefold().split()]
        return sum(bool(word.search(title)) + bool(word.search(text)) for word in words) / len(words)

    return str(max((request.text, *synonyms), key=share))
