"""A disk that fills up, and a command that is killed."""

import os
import resource
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def full_beyond(size):
    """No file can grow past `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def left_by_a_kill(folder):
    """Yields a list that gets a copy of `folder` from just before each renaming or deletion in it."""
    copies = []

    def copying_first(operation):
        def run(path, *rest, **options):
            if str(path).startswith(str(folder)):
                copies.append(shutil.copytree(folder, folder.with_name(f"{folder.name}-{len(copies)}")))
            return operation(path, *rest, **options)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        yield copies


def contents(folder):
    """Of the files that a user sees."""
    visible = (path for path in folder.rglob("*") if "/." not in f"/{path.relative_to(folder)}")
    return {str(path.relative_to(folder)): path.read_bytes() for path in visible if path.is_file()}
