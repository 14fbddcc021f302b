"""Lets one command at a time, from any machine, decide what an index name serves.

A lease is an empty index with a name of its own, which is the write index of the alias `esstack-NAME-lock`.
Elasticsearch allows an alias only one, so two commands cannot both hold it. Releasing a lease and taking it over
both delete that one index, so a command that was paused can never end a later command's lease.
"""

import contextlib
import itertools
import os
import secrets
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from esstack.core.errors import ServerError
from esstack.core.files import locked, write_text
from esstack.core.progress import log
from esstack.index import builds
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.mappings import load_mapping
from esstack.index.record import META_KEY

RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 20.0
POLL_SECONDS = 0.25


class ConflictError(ServerError):
    """Another command changes, or has changed, the same index."""


class Holder(BaseModel, frozen=True):
    index: str
    command: str
    host: str
    process: int
    home_id: str
    since: str
    """Only for messages: no machine's clock is compared with another's."""
    renewals: int = 0

    def meta(self) -> dict[str, Any]:
        return {META_KEY: self.model_dump()}


@dataclass(frozen=True)
class Lease:
    client: Client
    name: str
    holder: Holder

    @property
    def condition(self) -> dict[str, Any]:
        """An alias action that changes nothing, but fails its whole request once the lease has been lost."""
        return {"add": {"index": self.holder.index, "alias": _alias(self.name), "is_write_index": True}}

    def check(self) -> None:
        if not builds.describe_indices(self.client, self.holder.index):
            raise ConflictError(
                f"Another command took '{self.name}' over, since this {self.holder.command} was paused or cut "
                "off from the cluster. Run it again."
            )


@contextmanager
def changing(name: str, home: Path) -> Iterator[str]:
    """Lets one command at a time from this home in. Yields the id by which the cluster knows the home."""
    builds.check_name(name)
    id_file = home / "locks" / f"{name}.id"
    with locked(id_file.with_suffix(".lock"), f"changing '{name}'"):
        if not id_file.exists():
            write_text(id_file, uuid.uuid4().hex)
        yield id_file.read_text()


@contextmanager
def leased(client: Client, name: str, home: Path, command: str) -> Iterator[Lease]:
    """Waits for this home's other commands, and is refused while another home's is at work."""
    with changing(name, home) as home_id:
        builds.serving_build(client, name)  # Refuses someone else's index.
        require_no_lease(client, name, home_id)
        holder = Holder(
            index=f"{_alias(name)}-{secrets.token_hex(8)}",
            command=command,
            host=socket.gethostname(),
            process=os.getpid(),
            home_id=home_id,
            since=f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
        )
        lease, released = Lease(client, name, holder), threading.Event()
        try:
            _acquire(lease)
            threading.Thread(target=_renew, args=(lease, released), name="esstack-lease", daemon=True).start()
            try:
                yield lease
            except RefusedError as refusal:
                if refusal.status == 404:  # Whoever took over has deleted the lease or the build.
                    lease.check()
                raise
        finally:
            released.set()
            with contextlib.suppress(ServerError):  # Else it expires.
                client.indices.delete(index=holder.index, ignore_unavailable=True)


def require_no_lease(client: Client, name: str, home_id: str) -> None:
    """Ends a lease whose holder is gone, and refuses if it is alive. The caller holds its home's lock."""
    holder = _holder(client, name)
    if holder is None:
        return
    # A copied home folder has the same id, but not the same lock.
    if (holder.home_id, holder.host) != (home_id, socket.gethostname()):
        log.info(
            "Checking whether the %s of '%s' on %s is still running...", holder.command, name, holder.host
        )
        expiry = time.monotonic() + EXPIRY_SECONDS
        while time.monotonic() < expiry:
            time.sleep(POLL_SECONDS)
            if (now := _holder(client, name)) is None:
                return
            if now != holder:
                raise _held(name, now)
    log.info("The %s of '%s' that began at %s has stopped. Going on.", holder.command, name, holder.since)
    client.indices.delete(index=holder.index, ignore_unavailable=True)


def _acquire(lease: Lease) -> None:
    definition = load_mapping("lease") | {"aliases": {_alias(lease.name): {"is_write_index": True}}}
    definition["mappings"]["_meta"] = lease.holder.meta()
    try:
        builds.request_index(lease.client, lease.holder.index, definition | {"wait_for_active_shards": 0})
    except RefusedError as refusal:
        if "more than one write index" in refusal.reason:
            raise _held(lease.name, _holder(lease.client, lease.name)) from None
        raise


def _renew(lease: Lease, released: threading.Event) -> None:
    """In the mapping, which unlike a document can be written with a full disk or a lost node."""
    for renewals in itertools.count(1):
        if released.wait(RENEWAL_SECONDS):
            return
        meta = lease.holder.model_copy(update={"renewals": renewals}).meta()
        with contextlib.suppress(ServerError):  # The holder learns of a lost lease before it publishes.
            lease.client.indices.put_mapping(index=lease.holder.index, meta=meta)


def _holder(client: Client, name: str) -> Holder | None:
    for description in builds.describe_indices(client, _alias(name)).values():
        return Holder.model_validate(description["mappings"]["_meta"][META_KEY])
    return None


def _held(name: str, holder: Holder | None) -> ConflictError:
    who = (
        f"`esstack {holder.command}` on {holder.host} (process {holder.process}), since {holder.since}"
        if holder
        else "another command"
    )
    return ConflictError(f"'{name}' is being changed by {who}. Run this again when that has finished.")


def _alias(name: str) -> str:
    return f"{builds.PREFIX}{name}-lock"
