"""Drops an index, or goes back to its other build."""

from pathlib import Path

from esstack.core.errors import ServerError
from esstack.core.progress import log
from esstack.index import builds
from esstack.index.building.lease import changing, leased, require_no_lease
from esstack.index.builds import Build
from esstack.index.connection import Client
from esstack.index.opening import missing_index


def drop(client: Client, name: str, home: Path) -> list[Build]:
    """Takes no lease, since a cluster that is too full for one more index is when this is needed."""
    with changing(name, home) as home_id:
        builds.serving_build(client, name)  # Refuses someone else's index.
        require_no_lease(client, name, home_id)
        doomed = builds.list_builds(client, name)
        if not doomed:
            raise missing_index(client, name)
        for build in sorted(doomed, key=lambda build: build.serving):
            builds.delete_build(client, build)
    return doomed


def roll_back(client: Client, name: str, home: Path) -> Build:
    """The build that was serving stays, so doing this twice undoes it."""
    with leased(client, name, home, "rollback") as lease:
        current = builds.serving_build(client, name)
        others = {
            build.index: build
            for build in builds.list_builds(client, name)
            if build.record.complete and not build.serving
        }
        if not others:
            raise (
                ServerError(f"'{name}' has no other build to go back to.")
                if current
                else missing_index(client, name)
            )
        target = others[max(others)]
        if current:
            target = others.get(current.record.previous, target)
            lease.check()
            builds.save_record(client, current, complete=True)
            target = builds.save_record(client, target, previous=current.index)
        builds.publish(client, target, lease.condition)
    if current and current.record.edited and current.record.data_hash != target.record.data_hash:
        log.warning(
            "Products were updated, deleted or copied into the build that was serving, and this one lacks those "
            "changes. Apply them again, or roll back again to return to them; the next ingest or upgrade deletes "
            "that build."
        )
    return target
