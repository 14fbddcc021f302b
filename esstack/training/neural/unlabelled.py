"""The methods that learn from generated queries, and that every judged query can therefore test."""

import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from esstack.core import Product, Request
from esstack.core.errors import DataError
from esstack.core.progress import progress
from esstack.models.cards import query_key
from esstack.training.loop import once
from esstack.training.method import TrainingJob
from esstack.training.neural import queries
from esstack.training.neural.base import NeuralMethod
from esstack.training.neural.queries import Generated
from esstack.training.neural.trainer import Row

FEWEST_QUERIES, MOST_QUERIES = 1000, 50_000
PAID_QUERIES = 500


class GeneratedQueriesMethod(NeuralMethod):
    folds = 0
    needs_judgments = False

    def __init__(
        self, job: TrainingJob, *, generate: int | None = None, paid: bool = False, **schedule: Any
    ) -> None:
        super().__init__(job, **schedule)
        by_size = min(max(job.index.count() * 2 // 3, FEWEST_QUERIES), MOST_QUERIES)
        self.generate = generate or (PAID_QUERIES if paid or job.settings.llm else by_size)

    @property
    def options(self) -> Mapping[str, Any]:
        generator = self.job.settings.llm or "the products' own words"
        return {**super().options, "generate": self.generate, "generator": generator}

    @abstractmethod
    def example(
        self, request: Request, source: Product, ranked: Sequence[str], chance: random.Random
    ) -> Row | None:
        """What a generated query teaches, if anything. Its text goes under `query`."""

    @cached_property
    def rows(self) -> list[Row]:
        gathered = once(self.job.scratch / "examples.json", self._gather)
        self.facts["generated queries"] = gathered["counts"]
        return list(gathered["rows"])

    def known_queries(self) -> set[str]:
        return super().known_queries() | {query_key(row["query"]) for row in self.rows}

    def _gather(self) -> dict[str, Any]:
        job, chance = self.job, random.Random(self.job.seed)
        products = queries.sources(job.index, self.generate, job.seed)
        if job.settings.llm:
            texts = queries.from_llm(products, job.builder.llm("Generating queries"), chance)
        else:
            texts = [queries.from_own_words(product, chance) for product in products]
        reserved = [request.text for request in job.requests.values()]
        distinct = queries.without_repeats(map(Generated, texts, products), reserved)
        plausible = queries.most_plausible(distinct, self._own_logits(distinct))
        # Verbatim, or a rewriter could turn one into a judged query.
        requests = {
            str(at): Request(q.text, q.source.locale, verbatim=True) for at, q in enumerate(plausible)
        }
        rows = [
            row
            for at, ranking in self.retrieved(requests)
            if (row := self.example(ranking.request, plausible[int(at)].source, ranking.ids, chance))
        ]
        if not rows:
            raise DataError(f"No generated query found enough products in '{job.index.name}' to learn from.")
        counts = {
            "made": len(texts),
            "distinct": len(distinct),
            "plausible": len(plausible),
            "used": len(rows),
        }
        return {"rows": rows, "counts": counts}

    def _own_logits(self, generated: Sequence[Generated]) -> list[float]:
        logits = []
        with progress("Checking the generated queries", len(generated)) as advance:
            for query in generated:
                logits.append(self.stage.logits(query.text, [query.source])[0])
                advance(1)
        return logits
