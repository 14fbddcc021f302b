"""Writing and locking files so that neither a crash nor a second command leaves half of one."""

import hashlib
import json
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a new folder, that becomes `target` if the block ends well."""
    target = target.resolve()  # A link goes on pointing to it.
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        if scratch.is_file():
            flush(scratch)
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def flush(file: Path) -> None:
    """Else a power cut can leave a renamed file empty, and a network disk may not yet have said that it is full."""
    with file.open("ab") as stream:
        os.fsync(stream.fileno())


def write_text(target: Path, text: str) -> None:
    with replacing(target) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def locked(path: Path, activity: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        logging.getLogger("esstack").info("Waiting for another command that is %s...", activity)
        held = lock.acquire()
    with held:
        yield


def fingerprint(value: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
