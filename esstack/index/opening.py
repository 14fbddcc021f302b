"""Opens an index by name, whoever made it."""

from dataclasses import replace

from esstack.core.errors import ServerError, UsageError
from esstack.core.settings import Settings
from esstack.index.builds import Build, describe_indices, list_builds
from esstack.index.connection import Client
from esstack.index.external_index import ExternalIndex
from esstack.index.external_mapping import ExternalMapping
from esstack.index.managed_index import ManagedIndex
from esstack.index.record import IndexRecord
from esstack.index.search_index import SearchIndex
from esstack.index.template import load_templates


def open_index(client: Client, name: str, settings: Settings) -> SearchIndex:
    if not name.strip(" ,*") or name.startswith("_"):
        raise UsageError(f"'{name}' does not name an index.")
    mappings = {index: found.get("mappings", {}) for index, found in describe_indices(client, name).items()}
    if not mappings:
        raise missing_index(client, name)
    for index, mapping in mappings.items():
        if len(mappings) == 1 and (record := IndexRecord.from_mappings(index, mapping)):
            ExternalMapping(name, [mapping]).check(load_templates(settings))
            opened = ManagedIndex.of(client, Build(index, record, serving=True))
            return replace(opened, queries_per_second=settings.queries_per_second)
    return ExternalIndex.of(client, name, list(mappings.values()), settings)


def missing_index(client: Client, name: str) -> ServerError:
    names = ", ".join(build.record.name for build in list_builds(client) if build.serving)
    return ServerError(
        f"There is no index '{name}' at {client.address}. Make it with `esstack ingest SOURCE --index {name}`"
        + (f", or use one of: {names}." if names else ".")
    )
