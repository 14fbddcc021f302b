"""Lets one command at a time, from this home folder, change an index."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from esstack.core.files import locked, write_text
from esstack.index.builds import check_name


@contextmanager
def changing(name: str, home: Path) -> Iterator[str]:
    """Yields the id by which the cluster knows this home."""
    check_name(name)
    id_file = home / "locks" / f"{name}.id"
    with locked(id_file.with_suffix(".lock"), f"changing '{name}'"):
        if not id_file.exists():
            write_text(id_file, uuid.uuid4().hex)
        yield id_file.read_text()
