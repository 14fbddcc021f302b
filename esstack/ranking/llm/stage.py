"""The LLM stage: a language model reorders the top of a ranking."""

from collections.abc import Callable, Mapping, Sequence

from esstack.core import Product, Ranking, Request, Step, Usage
from esstack.core.errors import UsageError
from esstack.core.settings.sections import LlmStageSettings
from esstack.models.llm.client import Llm
from esstack.models.llm.product_text import QUERY_WORDS, as_data
from esstack.ranking.contracts import Reranker
from esstack.ranking.llm.graded import Graded, Reasoned
from esstack.ranking.llm.listwise import Listwise
from esstack.ranking.llm.method import LlmMethod

METHODS: dict[str, Callable[[Llm, LlmStageSettings], LlmMethod]] = {
    "graded": Graded,
    "reasoned": Reasoned,
    "listwise": Listwise,
}


class LlmReranker(Reranker):
    name = "llm"
    paid = True

    def __init__(self, llm: Llm, settings: LlmStageSettings) -> None:
        if settings.llm_method not in METHODS:
            raise UsageError(f"llm_method '{settings.llm_method}' is none of: {', '.join(METHODS)}.")
        self.depth, self._llm = settings.llm_depth, llm
        self._method = METHODS[settings.llm_method](llm, settings)
        self._blend = self._method.blend if settings.llm_blend is None else settings.llm_blend
        if not llm.fits(self._method.smallest_prompt()):
            raise UsageError(
                f"The products do not fit the context of {llm.spec}. Lower llm_depth or llm_window, "
                "or raise llm_context if the model can read more."
            )

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [
            ranking.with_head(self._order(request.text, ranking.head(self.depth)))
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def _order(self, query: str, products: Sequence[Product]) -> Step:
        if len(products) < 2:
            return Step(self.name, ())
        texts = [self._llm.text_of(product) for product in products]
        assessed = self._method.assess(as_data(query, QUERY_WORDS), texts)
        scores = blended(assessed.scores, len(products), self._blend)
        best_first = iter(sorted(scores, key=lambda at: (-scores[at], at)))
        order = [next(best_first) if at in scores else at for at in range(len(products))]
        failure = next((answer.failure for answer in assessed.answers if answer.failure), None)
        cached = all(answer.cached for answer in assessed.answers)
        return Step(
            self.name,
            tuple(products[at].id for at in order),
            {products[at].id: score for at, score in scores.items()},
            assessed.latency_ms if cached else 0.0,
            f"{failure} (in part)" if failure and scores else failure,
            sum((answer.usage for answer in assessed.answers), Usage()),
            cached,
            {products[at].id: trace for at, trace in assessed.traces.items()},
        )


def blended(scores: Mapping[int, float], count: int, share: float) -> dict[int, float]:
    """Scores are not stretched to fill 0 to 1: a model that can hardly tell products apart moves few."""
    return {at: share * score + (1 - share) * (1 - at / (count - 1)) for at, score in scores.items()}
