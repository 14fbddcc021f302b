"""Runs from whatever a user names: a TREC file, a dict, a table or the hits of a batch search."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from esstack.core import HitsByQuery, Run
from esstack.core.errors import DataError
from esstack.data.judgment_files import JUDGMENT_ROLES
from esstack.data.tables.in_memory import Records, TableSource, as_source
from esstack.data.tables.opening import open_table, require_role
from esstack.data.tables.table import Dialect
from esstack.data.tables.values import as_text
from esstack.data.trec import in_trec_order, number, read_run

RunSource = TableSource | HitsByQuery | Mapping[str, Mapping[str, float] | Sequence[str]]
"""A mapping has, by query, either scores by product or the products in order."""
RUN_ROLES = {
    "query": [*JUDGMENT_ROLES["query_id"], *JUDGMENT_ROLES["query"]],
    "id": JUDGMENT_ROLES["id"],
    "score": ["score"],
    "rank": ["rank", "position"],
}


def open_run(given: RunSource) -> Run:
    if isinstance(given, HitsByQuery):
        return given.run
    if isinstance(given, Mapping):
        return {
            as_text(query): in_trec_order(
                {as_text(id): number(score, f"Query {query}") for id, score in hits.items()}
            )
            if isinstance(hits, Mapping)
            else _in_order(query, hits)
            for query, hits in given.items()
        }
    source = as_source(given)
    return read_run(source) if isinstance(source, Path) else _from_table(source)


def _from_table(records: Records) -> Run:
    table, roles = open_table(records, RUN_ROLES, Dialect())
    order = "score" if "score" in roles or "rank" not in roles else "rank"
    for role in ("query", "id", order):
        require_role(table, roles, role, f"Head it `{RUN_ROLES[role][0]}`.")
    hits = defaultdict(list)
    for row, cells in table.rows():
        query, id, value = (as_text(cells.get(roles[role], "")) for role in ("query", "id", order))
        hits[query].append((id, number(value, table.where(row)) * (1 if order == "score" else -1)))
    for query, found in hits.items():
        _distinct(query, [id for id, _ in found])
    return {query: in_trec_order(dict(found)) for query, found in hits.items()}


def _in_order(query: str, hits: Iterable[object]) -> list[str]:
    if any(isinstance(hit, tuple | list | dict) for hit in hits):
        raise DataError(f"Query {query} needs a list of ids, or a dict of scores by id.")
    return _distinct(query, list(map(as_text, hits)))


def _distinct(query: str, ids: list[str]) -> list[str]:
    if len(set(ids)) < len(ids):
        raise DataError(f"Query {query} lists {next(id for id in ids if ids.count(id) > 1)} twice.")
    return ids
