"""Opens an index by name, whoever made it."""

from esstack.elastic.builds import Build, describe_indices, list_builds
from esstack.elastic.connection import Client
from esstack.elastic.foreign_index import ForeignIndex
from esstack.elastic.foreign_mapping import ForeignMapping
from esstack.elastic.index import SearchIndex
from esstack.elastic.own_index import OwnIndex
from esstack.elastic.record import IndexRecord
from esstack.elastic.template import load_templates
from esstack.errors import ServerError, UsageError
from esstack.settings import Settings


def open_index(client: Client, name: str, settings: Settings) -> SearchIndex:
    if not name.strip(" ,*") or name.startswith("_"):
        raise UsageError(f"'{name}' does not name an index.")
    mappings = {index: found.get("mappings", {}) for index, found in describe_indices(client, name).items()}
    if not mappings:
        raise missing_index(client, name)
    for index, mapping in mappings.items():
        if len(mappings) == 1 and (record := IndexRecord.from_mappings(index, mapping)):
            ForeignMapping(name, [mapping]).check(load_templates(settings))
            return OwnIndex.of(client, Build(index, record, serving=True))
    return ForeignIndex.of(client, name, list(mappings.values()), settings)


def missing_index(client: Client, name: str) -> ServerError:
    names = ", ".join(build.record.name for build in list_builds(client) if build.serving)
    return ServerError(
        f"There is no index '{name}' at {client.address}. Make it with `esstack ingest SOURCE --index {name}`"
        + (f", or use one of: {names}." if names else ".")
    )
