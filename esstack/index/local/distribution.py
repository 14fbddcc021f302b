"""Fetching and unpacking Elastic's core distribution."""

import hashlib
import os
import shutil
import zipfile
from pathlib import Path

from filelock import FileLock

from esstack.core.errors import ServerError
from esstack.core.progress import progress

VERSION = "8.19.21"
GROUP = "org.elasticsearch.distribution.integ-test-zip"
SHA256 = "215d5f3dbf0609a149f6218a9e47b6ae2df34ebbff3c5754e35f15a5e5393c8a"


def install(parent: Path) -> Path:
    """Return the distribution's folder in `parent`, fetching it first if it is not there."""
    target = parent / f"elasticsearch-{VERSION}"
    with FileLock(parent / "install.lock"):
        if not target.is_dir():
            # A fixed name, so that what a killed install left is cleared by the next.
            scratch = parent / "installing"
            shutil.rmtree(scratch, ignore_errors=True)
            with zipfile.ZipFile(fetch(Path(os.environ.get("M2_REPO") or scratch))) as archive:
                archive.extractall(scratch)
            unpacked = scratch / target.name
            for path in (unpacked, *unpacked.rglob("*")):
                path.chmod(0o755 if path.is_dir() else 0o644)
            unpacked.rename(target)
            shutil.rmtree(scratch)
    return target


def fetch(cache: Path) -> Path:
    """Return the verified archive in a Maven cache. A damaged copy is deleted and fetched again."""
    from jgo.maven import MavenContext, PythonResolver

    resolver = PythonResolver(
        progress_callback=lambda _, size: progress(f"Downloading Elasticsearch {VERSION}", size)
    )
    maven = MavenContext(resolver=resolver, repo_cache=cache, timeout=60)
    artifact = maven.project(GROUP, "elasticsearch").at_version(VERSION).artifact(packaging="zip")
    for _ in range(2):
        try:
            archive = Path(artifact.resolve())
        except (OSError, RuntimeError, ValueError) as error:
            raise ServerError(
                f"Cannot download Elasticsearch {VERSION} from Maven Central: {error}. "
                "Check the network and try again, or set ESSTACK_URL to use another cluster."
            ) from error
        with archive.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == SHA256:
                return archive
        archive.unlink()
    raise ServerError(
        f"The download of Elasticsearch {VERSION} does not have the SHA-256 {SHA256}, so it was deleted. "
        "Check for a proxy that alters downloads, and try again."
    )
