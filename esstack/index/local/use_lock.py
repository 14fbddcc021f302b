"""A file that each process which uses the server keeps locked until it ends."""

import fcntl
import os
from functools import cache
from pathlib import Path


class UseLock:
    def __init__(self, path: Path) -> None:
        self._path = path

    def share(self) -> None:
        fcntl.flock(_descriptor(self._path), fcntl.LOCK_SH)

    def is_only_holder(self) -> bool:
        try:
            fcntl.flock(_descriptor(self._path), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(_descriptor(self._path), fcntl.LOCK_UN)
        return True


@cache
def _descriptor(path: Path) -> int:
    """One for the whole process, which would else wait for itself."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
