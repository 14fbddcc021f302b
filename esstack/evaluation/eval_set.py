"""Judged queries, checked against an index and made ready to run and to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from esstack.core import JudgedQuery, Judgments, Product, Request, Run, check_query
from esstack.core.errors import DataError, UsageError
from esstack.core.files import fingerprint
from esstack.evaluation.coverage import missing_products
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import DEFAULT_METRICS, Scorer
from esstack.evaluation.results import SHOWN
from esstack.index.search_index import SearchIndex


@dataclass(frozen=True)
class Protocol:
    """How to score. Figures compare only under the same protocol."""

    gains: str | None = None
    relevant_from: float | None = None
    candidates: Literal["retrieved", "judged"] = "retrieved"
    """`judged` ranks each query's judged list instead of searching the index, as in ESCI's task 1."""
    metrics: Sequence[str] = ()
    """Beyond the usual four."""
    filters: Sequence[str] = ()
    """Apply to every query, beside its own."""


class EvalSet:
    def __init__(self, index: SearchIndex, judgments: Judgments, protocol: Protocol) -> None:
        gains = choose_gains(judgments, protocol.gains, protocol.relevant_from)
        whole_list = ["ndcg"] if protocol.candidates == "judged" else []
        self.scorer = Scorer(judgments, gains, [*DEFAULT_METRICS, *whole_list, *protocol.metrics])
        self.queries = {query.id: query for query in judgments.queries if query.id in self.scorer.gains}
        self.judgments = replace(judgments, queries=list(self.queries.values()))
        self.requests = {id: to_request(query, protocol) for id, query in self.queries.items()}
        self.index, self.missing = index, missing_products(index, judgments)
        # Tags and traffic are left out: they change no score.
        scored = sorted(
            fingerprint(
                [
                    q.text,
                    q.locale,
                    q.filters,
                    q.parameters,
                    {id: float(g) for id, g in q.grades.items()},
                    q.id,
                ]
            )
            for q in self.queries.values()
        )
        self.protocol = {
            **self.scorer.protocol(),
            "products": index.count(),
            "candidates": protocol.candidates,
            "filters": list(protocol.filters),
            "unjudged_queries": len(judgments.queries) - len(self.queries),
            "missing_products": len(self.missing),
            "has_irrelevant": self.scorer.has_irrelevant,
            "judgments": judgments.origin,
            "judgments_hash": fingerprint(scored),
            "index": index.name,
            "locales": list(index.locales),
        }

    def top_products(self, runs: Sequence[Run]) -> dict[str, dict[str, Product]]:
        """By query, the top of these runs, with no more text than a report shows."""
        products = {}
        for batch in self.index.batches(self.requests):
            tops = [list({id: None for run in runs for id in run[query][:SHOWN]}) for query in batch]
            fetched = self.index.fetch(
                [(self.requests[query], ids) for query, ids in zip(batch, tops, strict=True)]
            )
            for query, found in zip(batch, fetched, strict=True):
                products[query] = {id: Product(id, p.label, p.brand) for id, p in found.items()}
        return products

    def findable(self) -> dict[str, list[str]]:
        """By query, the products of any gain that are in the index and pass its filters."""
        findable = {}
        for ((query, request),) in self.index.batches(self.requests.items(), 1):
            gains = self.scorer.gains[query]
            ids = [id for id in gains if gains[id] and (request.locale, id) not in self.missing]
            filtered = ids and (request.filters or request.scope)
            findable[query] = (
                list(self.index.present(replace(request, candidates=tuple(ids)))) if filtered else ids
            )
        return findable


def to_request(query: JudgedQuery, protocol: Protocol) -> Request:
    try:
        check_query(query.text)
    except UsageError as error:
        raise DataError(f"Judged query {query.id}: {error}") from None
    candidates = tuple(query.grades) if protocol.candidates == "judged" else None
    return query.request(Request("", candidates=candidates, filters=tuple(protocol.filters)))


def titles_of(products: Mapping[str, Mapping[str, Product]]) -> dict[str, dict[str, str]]:
    return {query: {id: product.title for id, product in found.items()} for query, found in products.items()}
