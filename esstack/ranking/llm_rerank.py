"""The LLM stage: a language model reorders the top of a ranking."""

from collections.abc import Sequence

from esstack.errors import UsageError
from esstack.models.llm.client import Llm
from esstack.models.llm.contracts import TOO_LONG
from esstack.models.text import model_text
from esstack.ranking.listwise import build_prompt, parse_order, whole_prompt
from esstack.records import Product, Ranking, Request, Step
from esstack.settings import Settings

SHORT_TITLE = "steel water bottle with lid"


class LlmReranker:
    name = "llm"

    def __init__(self, settings: Settings) -> None:
        if not settings.llm:
            raise UsageError("The LLM stage needs a model. Pass --llm, as in: --llm ollama:qwen3:4b")
        self.depth = settings.llm_depth
        self._settings = settings
        self._llm = Llm(settings.llm, settings)
        self._check_room()

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [
            ranking.with_head(self._order(request.text, ranking.head(self.depth)))
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def _order(self, query: str, products: Sequence[Product]) -> Step:
        if len(products) < 2:
            return Step(self.name, ())
        texts = [model_text(product, self._settings.text_style) for product in products]
        prompt = build_prompt(query, texts, self._settings.llm_words, self._llm.fits)
        if prompt is None:
            return Step(self.name, (), fallback=TOO_LONG)
        answer = self._llm.ask(prompt, lambda reply: parse_order(reply, len(products)))
        ids = tuple(products[position].id for position in answer.value or ())
        scores = {id: float(len(ids) - rank) for rank, id in enumerate(ids)}
        return Step(self.name, ids, scores, answer.latency_ms, answer.failure, answer.usage, answer.cached)

    def _check_room(self) -> None:
        """An order made from a few letters of each product would look like a result and be none."""
        if not self._llm.fits(whole_prompt(SHORT_TITLE, [SHORT_TITLE] * self.depth)):
            raise UsageError(
                f"{self.depth} products do not fit the context of {self._settings.llm}. Lower llm_depth, "
                f"or raise llm_context (now {self._settings.llm_context}) if the model can read more."
            )
