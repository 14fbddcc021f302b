"""The pairs of query and product to judge."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from esstack.core import JudgedQuery, Judgments, Product, Request, Run
from esstack.core.errors import DataError
from esstack.data.qrels_store import PAIR_COLUMNS
from esstack.data.tables.opening import open_table
from esstack.data.tables.table import Dialect
from esstack.data.tables.values import as_text
from esstack.data.tables.writing import restore
from esstack.evaluation.eval_set import Protocol, to_request
from esstack.evaluation.running import run_stages
from esstack.ranking.pipeline import Pipeline

BATCH = 20


@dataclass(frozen=True)
class PairToJudge:
    query: JudgedQuery
    product: str

    @property
    def key(self) -> tuple[str, str]:
        return self.query.id, self.product


@dataclass(frozen=True)
class JudgingPool:
    """An index with its stages, searched as `evaluate` would search it."""

    pipeline: Pipeline
    filters: Sequence[str]

    def runs(self, queries: Iterable[JudgedQuery]) -> dict[str, Run]:
        """By stage."""
        requests = {query.id: self._request(query) for query in queries}
        runs = run_stages(self.pipeline, requests, timed_queries=0)
        return {name: stage.run for name, stage in runs.stages.items()}

    def batches(self, cases: Iterable[PairToJudge]) -> Iterator[list[tuple[PairToJudge, Product | None]]]:
        """With each product's text, or None if the index lacks it."""
        rest = iter(cases)
        for (batch,) in self.pipeline.index.batches(iter(lambda: list(islice(rest, BATCH)), []), 1):
            found = self.pipeline.index.fetch([(self._request(case.query), [case.product]) for case in batch])
            yield [(case, products.get(case.product)) for case, products in zip(batch, found, strict=True)]

    def _request(self, query: JudgedQuery) -> Request:
        return to_request(query, Protocol(filters=self.filters))


def tops(query: JudgedQuery, runs: Mapping[str, Run], top: int) -> list[PairToJudge]:
    """The products at the top of any stage, the highest first."""
    ranked = sorted((rank, id) for run in runs.values() for rank, id in enumerate(run[query.id][:top]))
    return [PairToJudge(query, id) for id in dict.fromkeys(id for _, id in ranked)]


def open_pairs(path: Path, base: Judgments) -> list[PairToJudge]:
    """The rows of a `to-label.csv` that nobody has graded, in its order."""
    table, _ = open_table(path, {name: [name] for name in PAIR_COLUMNS}, Dialect())
    if not {"query_id", "product_id"} <= table.headers.keys():
        raise DataError(f"{path.name} needs the columns query_id and product_id, as to-label.csv has.")
    queries, cases = {query.id: query for query in base.queries}, {}
    for number, cells in table.rows():
        id, text, product = (restore(as_text(cells.get(name, ""))) for name in PAIR_COLUMNS[:3])
        if id not in queries or text.split() not in ([], queries[id].text.split()):
            raise DataError(
                f"{table.where(number)}: query {id[:60]} is not in {base.origin}. Name the judgments that "
                "the comparison used with --judgments."
            )
        if product and "grade" not in cells:
            cases[id, product] = PairToJudge(queries[id], product)
    return list(cases.values())
