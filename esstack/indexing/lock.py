"""Lets one command at a time, from this home folder, change an index."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from esstack.elastic.builds import check_name
from esstack.files import write_text
from esstack.progress import log


@contextmanager
def changing(name: str, home: Path) -> Iterator[str]:
    """Yields the id under which this home builds that index."""
    check_name(name)
    folder = home / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    lock, id_file = FileLock(folder / f"{name}.lock"), folder / f"{name}.id"
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another command that is changing '%s'...", name)
        lock.acquire()
    try:
        if not id_file.exists():
            write_text(id_file, uuid.uuid4().hex)
        yield id_file.read_text()
    finally:
        lock.release()
