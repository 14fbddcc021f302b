"""The life cycle of an index. A name is an alias; each ingest makes a new build and then moves the alias."""

import contextlib
import re
import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from esstack.core.errors import ServerError, UsageError
from esstack.index.connection import Client
from esstack.index.errors import RefusedError, suppress_status
from esstack.index.mappings import index_definition
from esstack.index.record import IndexRecord

PREFIX = "esstack-"
STAMP = "%Y%m%dt%H%M%S%f"
BUILD_NAME = re.compile(rf"{PREFIX}(?P<name>.+)-(?P<stamp>\d{{8}}t\d{{12}})-[0-9a-f]{{4}}")
SHARD_SETTINGS = {"number_of_shards", "number_of_replicas", "auto_expand_replicas"}


@dataclass(frozen=True)
class Build:
    index: str
    record: IndexRecord
    serving: bool = False

    @property
    def queries_index(self) -> str:
        return f"{self.index}-queries"

    @property
    def started(self) -> datetime:
        return datetime.strptime(self.index.split("-")[-2], STAMP).replace(tzinfo=UTC)


def write_alias(index: str) -> str:
    return f"{index}-write"


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,119}", name) or name.startswith(PREFIX):
        raise UsageError(
            f"'{name}' cannot name an index. Use up to 120 lower-case letters, digits, '.', '_' and '-', "
            f"starting with a letter or digit and not with '{PREFIX}'."
        )


def describe_indices(client: Client, pattern: str) -> dict[str, Any]:
    with suppress_status(404):
        reply = client.indices.get(
            index=pattern,
            filter_path="*.aliases,*.mappings,*.settings.index.uuid",
            ignore_unavailable="*" in pattern or None,  # One match being deleted must not hide the others.
        )
        return dict(reply)
    return {}


def list_builds(client: Client, name: str | None = None) -> list[Build]:
    """Oldest first. A copy that someone made of a build under another name is not one."""
    builds = []
    for index, description in sorted(describe_indices(client, f"{PREFIX}{name or ''}*").items()):
        named = BUILD_NAME.fullmatch(index)
        if named and name in (None, named["name"]):
            record = IndexRecord.from_mappings(index, description.get("mappings", {}))
            if record and record.name == named["name"]:
                builds.append(Build(index, record, record.name in description.get("aliases", {})))
    return builds


def serving_build(client: Client, name: str) -> Build | None:
    """The build behind `name`, or None if the name is free. Refuses a name that is someone else's."""
    check_name(name)
    found = describe_indices(client, name)
    for index, description in found.items():
        record = IndexRecord.from_mappings(index, description.get("mappings", {}))
        if record is None or record.name != name or not BUILD_NAME.fullmatch(index) or len(found) > 1:
            raise ServerError(f"'{name}' exists, and esstack did not make it. Choose another name.")
        return Build(index, record, serving=True)
    return None


def request_index(client: Client, index: str, definition: dict[str, Any]) -> None:
    try:
        client.indices.create(index=index, **definition)
    except RefusedError as refusal:
        settings = definition["settings"]
        if refusal.serverless and SHARD_SETTINGS & set(settings):
            rest = {name: value for name, value in settings.items() if name not in SHARD_SETTINGS}
            request_index(client, index, definition | {"settings": rest})
        elif "already exists" not in refusal.reason:  # The name is new, so that was our own first try.
            raise


def create_index(client: Client, index: str, definition: dict[str, Any]) -> None:
    """An index that is ready to be written to, through its `write_alias`."""
    request_index(client, index, definition | {"aliases": {write_alias(index): {}}})
    # Until the replicas are up, the loss of one node would lose shards. Asking takes a privilege, and may time out.
    with contextlib.suppress(RefusedError):
        client.cluster.health(
            index=index,
            wait_for_status="yellow",
            wait_for_events="languid",
            wait_for_no_initializing_shards=True,
        )


def start_build(client: Client, record: IndexRecord) -> Build:
    index = f"{PREFIX}{record.name}-{datetime.now(UTC):{STAMP}}-{secrets.token_hex(2)}"
    definition = index_definition(record)
    definition["settings"]["refresh_interval"] = -1
    create_index(client, index, definition)
    return Build(index, record)


def with_true_shards(client: Client, build: Build) -> Build:
    """Serverless chooses the shards, and tells their number only in the reply to a search."""
    shards = client.count(index=build.index)["_shards"]["total"]
    recipe = build.record.recipe.model_copy(update={"shards": shards})
    return replace(build, record=build.record.model_copy(update={"recipe": recipe}))


def count_documents(client: Client, index: str) -> int:
    client.indices.refresh(index=index)
    return int(client.count(index=index)["count"])


def save_record(client: Client, build: Build, **changes: Any) -> Build:
    record = build.record.model_copy(update=changes)
    client.indices.put_mapping(index=build.index, meta=record.meta())
    return replace(build, record=record)


def publish(client: Client, build: Build, condition: dict[str, Any]) -> None:
    """Move the alias in one step, which fails whole if the alias action `condition` does."""
    name = build.record.name
    client.indices.put_settings(index=build.index, settings={"refresh_interval": None})
    current = serving_build(client, name)
    actions = [condition, {"add": {"index": build.index, "alias": name, "is_write_index": True}}]
    if current and current.index != build.index:
        actions.insert(1, {"remove": {"index": current.index, "alias": name, "must_exist": True}})
    try:
        client.indices.update_aliases(actions=actions)
    except ServerError:
        now = serving_build(client, name)
        if now is None or now.index != build.index:  # Else it went through, and only the reply was lost.
            raise


def delete_build(client: Client, build: Build) -> None:
    for index in (build.queries_index, build.index):
        client.indices.delete(index=index, ignore_unavailable=True)
