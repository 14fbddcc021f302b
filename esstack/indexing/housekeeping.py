"""Drops an index, or goes back to its other build."""

from pathlib import Path

from esstack.elastic import builds
from esstack.elastic.builds import Build
from esstack.elastic.connection import Client
from esstack.elastic.opening import missing_index
from esstack.errors import ServerError
from esstack.indexing.lock import changing


def drop(client: Client, name: str, home: Path) -> list[Build]:
    with changing(name, home):
        builds.serving_build(client, name)  # Refuses someone else's index.
        doomed = builds.list_builds(client, name)
        if not doomed:
            raise missing_index(client, name)
        for build in sorted(doomed, key=lambda build: build.serving):
            builds.delete_build(client, build)
    return doomed


def roll_back(client: Client, name: str, home: Path) -> Build:
    """The build that was serving stays, so doing this twice undoes it."""
    with changing(name, home):
        current = builds.serving_build(client, name)
        others = [
            build for build in builds.list_builds(client, name) if build.record.complete and not build.serving
        ]
        if not others:
            raise (
                ServerError(f"'{name}' has no other build to go back to.")
                if current
                else missing_index(client, name)
            )
        if current:
            builds.save_record(client, current, complete=True)
        builds.publish(client, others[-1])
    return others[-1]
