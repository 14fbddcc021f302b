"""Writes a command's files together or not at all, and never over an input or a file of the user's.

They are written to a staging folder, and renaming that folder commits them. They are then moved into place, which
the next reader or writer finishes if this command is killed. A manifest holds the hash of each file.
"""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from esstack.core.errors import OutputError, UsageError
from esstack.core.files import flush, locked
from esstack.core.outputs.recognition import recognised_files

MANIFEST, LOCK = ".esstack-files.json", ".esstack.lock"
STAGING, COMMITTED = ".esstack-staging", ".esstack-committed"

Manifest = dict[str, dict[str, str]]
"""By file name, the `command` that wrote it and its `sha256`."""


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    command: str
    """What this command wrote here before, and does not write again, is deleted."""
    inputs: Collection[Path] = ()
    """The files and folders that the command reads."""

    @classmethod
    def checked(cls, path: Path, command: str, names: Iterable[str], inputs: Collection[Path] = ()) -> Self:
        """Fails before the work rather than after it, if the files of these names could not be written."""
        folder = cls(path, command, inputs)
        finish_interrupted(path)
        folder._check(names, _manifest(path))
        folder._check_writable()
        return folder

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields an empty folder, whose files move into this one if the block ends well."""
        staging = self.path / STAGING
        with self._exclusively():
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging
                self._commit(staging)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            _move_into_place(self.path)

    def _commit(self, staging: Path) -> None:
        earlier, written = _manifest(self.path), _files_in(staging)
        self._check(written, earlier)
        kept = {
            name: entry
            for name, entry in earlier.items()
            if entry["command"] != self.command or self._reads(self.path / name)
        }
        new = {name: {"command": self.command, "sha256": _sha256(staging / name)} for name in written}
        (staging / MANIFEST).write_text(json.dumps(kept | new, indent=2), "utf-8")
        for name in _files_in(staging):
            flush(staging / name)
        staging.rename(self.path / COMMITTED)

    def _check(self, names: Iterable[str], manifest: Manifest) -> None:
        for name in names:
            target = self.path / name
            if self._reads(target):
                problem = "is read by this command"
            elif (target.exists() or target.is_symlink()) and not _is_unchanged(target, manifest.get(name)):
                problem = "is your own file or has your edits"
            elif target.parent.is_file():
                target, problem = target.parent, "is your own file"
            else:
                continue
            raise UsageError(f"{target} {problem}, and would be overwritten. Choose another --out.")

    def _check_writable(self) -> None:
        """Taking the lock makes the folder and a file in it, which is all that writing needs."""
        with self._exclusively():
            pass

    def _reads(self, file: Path) -> bool:
        return file.exists() and any(
            given.exists() and (file.samefile(given) or given.resolve() in file.resolve().parents)
            for given in self.inputs
        )

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        try:
            with _lock(self.path):
                _move_into_place(self.path)
                yield
        except OSError as error:
            raise OutputError(f"Cannot write into {self.path}: {error.strerror or error}.") from error


def finish_interrupted(folder: Path) -> None:
    """For readers, who must not meet some files of one run and some of another."""
    if (folder / COMMITTED).exists():
        with _lock(folder):
            _move_into_place(folder)


def require_new(file: Path) -> None:
    """For a file that people are meant to edit, and that is therefore never written twice."""
    if file.exists():
        raise UsageError(f"{file} exists, and may hold your edits or labels by now. Choose another name.")


def _move_into_place(folder: Path) -> None:
    """Safe to repeat. The manifest goes last, so it tells whether there is anything left to do."""
    committed = folder / COMMITTED
    if (committed / MANIFEST).exists():
        kept = _manifest(committed)
        for name, entry in _manifest(folder).items():
            if name not in kept and _is_unchanged(folder / name, entry):
                (folder / name).unlink()
        for name in sorted(_files_in(committed), key=MANIFEST.__eq__):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(committed / name, folder / name)
    shutil.rmtree(committed, ignore_errors=True)


def _manifest(folder: Path) -> Manifest:
    if (listed := _stored_manifest(folder)) is None:
        found = recognised_files(folder)
        listed = {name: {"command": command, "sha256": _sha256(folder / name)} for name, command in found}
    # The folder may have come from anyone.
    return {
        name: entry for name, entry in listed.items() if folder.resolve() in (folder / name).resolve().parents
    }


def _stored_manifest(folder: Path) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        entries = json.loads((folder / MANIFEST).read_bytes()).items()
        return {name: {key: entry[key] for key in ("command", "sha256")} for name, entry in entries}
    except (OSError, ValueError, AttributeError, LookupError, TypeError):
        return None


def _is_unchanged(file: Path, entry: dict[str, str] | None) -> bool:
    return entry is not None and file.is_file() and _sha256(file) == entry["sha256"]


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _lock(folder: Path) -> AbstractContextManager[None]:
    return locked(folder / LOCK, f"writing into {folder}")
