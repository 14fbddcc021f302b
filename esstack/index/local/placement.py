"""Where a node's files go: in the home, unless root's stand-in cannot reach it."""

import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from esstack.core.errors import ServerError
from esstack.index.local.account import can_reach, make_enterable
from esstack.index.local.process import NodeProcess

# Only root can write to /var/lib, so no other user can prepare or swap a path in here.
OUTSIDE_HOMES = Path("/var/lib/esstack")


def place(node: Path) -> Path:
    """Make `node` a folder that the server can reach, or a link to one, and return its real path."""
    make_enterable(node.parent)
    if not node.exists():
        node.unlink(missing_ok=True)  # A link whose target was deleted.
        if can_reach(node.parent):
            make_enterable(node)
        else:
            _link_outside(node)
    real = node.resolve()
    if not can_reach(real):
        raise ServerError(
            f"The user 'nobody', who runs Elasticsearch in place of root, can no longer enter {real}. "
            "Restore its parents' permissions, or delete it and ingest again."
        )
    return real


def _link_outside(node: Path) -> None:
    make_enterable(OUTSIDE_HOMES)
    with FileLock(OUTSIDE_HOMES / "nodes.lock"):
        _clear_temporary_leftovers()
        # The name is random, so a home that is deleted and made again starts empty.
        outside = Path(tempfile.mkdtemp(prefix="node-", dir=OUTSIDE_HOMES))
        make_enterable(outside)
        node.symlink_to(outside)
        (outside / "linked-from").symlink_to(node.parent.resolve() / node.name)


def _clear_temporary_leftovers() -> None:
    """Delete the nodes of vanished temporary homes. Any other home may only be moved or unmounted."""
    temporary = Path(tempfile.gettempdir()).resolve()
    for node in OUTSIDE_HOMES.glob("node-*"):
        back_link = node / "linked-from"
        vanished = back_link.is_symlink() and back_link.resolve() != node.resolve()
        if vanished and back_link.readlink().is_relative_to(temporary) and not NodeProcess(node).alive():
            shutil.rmtree(node)
