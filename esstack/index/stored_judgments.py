"""A source's queries and judgments, kept in an index beside its products."""

from dataclasses import asdict

from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import ServerError
from esstack.core.files import fingerprint
from esstack.index.builds import Build, count_documents, create_index, describe_indices, write_alias
from esstack.index.bulk import write_documents
from esstack.index.connection import Client
from esstack.index.mappings import load_mapping
from esstack.index.reading import get_sources
from esstack.index.record import META_KEY

PAGE = 200


class MissingJudgmentsError(ServerError):
    def __init__(self, index: str) -> None:
        super().__init__(f"Judgments in {index} have been deleted. Ingest again with --force.")


def judgments_hash(judgments: Judgments) -> str:
    """Of what is stored, and so not of where it was read from."""
    queries = [asdict(query) for query in judgments.queries]
    return fingerprint({"queries": queries, "labels": {**judgments.labels}, "origin": judgments.origin})


def store_judgments(client: Client, build: Build, judgments: Judgments) -> None:
    index, queries = build.queries_index, judgments.queries
    definition = load_mapping("queries")
    meta = {"format": 1, "origin": judgments.origin, "labels": list(judgments.labels.items())}
    definition["mappings"]["_meta"] = {META_KEY: meta}
    create_index(client, index, definition)
    for start in range(0, len(queries), PAGE):
        page = {
            str(position): query.to_json() | {"position": position}
            for position, query in enumerate(queries[start : start + PAGE], start)
        }
        write_documents(client, write_alias(index), page)
    if (stored := count_documents(client, index)) != len(queries):
        raise ServerError(f"Only {stored} of {len(queries)} judged queries could be stored.")


def load_judgments(client: Client, build: Build) -> Judgments | None:
    if not build.record.queries:
        return None
    index = build.queries_index
    description = describe_indices(client, index).get(index)
    if description is None:
        raise MissingJudgmentsError(index)
    meta = description["mappings"]["_meta"][META_KEY]
    queries: list[JudgedQuery] = []
    for start in range(0, build.record.queries, PAGE):
        ids = [str(position) for position in range(start, min(start + PAGE, build.record.queries))]
        queries += map(JudgedQuery.from_json, get_sources(client, index, ids).values())
    if len(queries) != build.record.queries:
        raise MissingJudgmentsError(index)
    return Judgments(queries, dict(meta["labels"]), meta["origin"])
