"""Who runs the server: the user, or `nobody` in place of root, whom Elasticsearch refuses."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

from esstack.core.errors import ServerError


def _unprivileged_user() -> pwd.struct_passwd | None:
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("nobody")
    except KeyError:
        raise ServerError(
            "Elasticsearch refuses to run as root, and this machine has no user 'nobody' to run it as. "
            "Run esstack as an ordinary user."
        ) from None


def as_server_user() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root's rights."""
    user = _unprivileged_user()
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}


def can_reach(path: Path) -> bool:
    """Whether the server may enter this folder or run this program."""
    return subprocess.run(["/bin/sh", "-c", 'test -x "$0"', path], **as_server_user()).returncode == 0


def hand_over(*paths: Path) -> None:
    if user := _unprivileged_user():
        for path in paths:
            os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)


def make_enterable(folder: Path) -> None:
    """Create a folder of esstack's own that the server can enter, whatever the umask."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
