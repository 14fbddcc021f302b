"""Finding the newest Java on the machine, without running any."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from esstack.core.errors import ServerError
from esstack.index.local.account import can_reach

OLDEST_SUPPORTED = 17

INSTALL_FOLDERS = (
    ("/usr/lib/jvm", "*"),
    ("/usr/lib64/jvm", "*"),
    ("/usr/java", "*"),
    ("/opt/java", "*"),
    ("/Library/Java/JavaVirtualMachines", "*/Contents/Home"),
    ("~/Library/Java/JavaVirtualMachines", "*/Contents/Home"),
    ("/opt/homebrew/opt", "openjdk*/libexec/openjdk.jdk/Contents/Home"),
    ("/usr/local/opt", "openjdk*/libexec/openjdk.jdk/Contents/Home"),
    ("~/.sdkman/candidates/java", "*"),
    ("~/.jdks", "*"),
)


@dataclass(frozen=True, order=True)
class Java:
    version: tuple[int, ...]
    home: Path

    @property
    def program(self) -> Path:
        return self.home / "bin" / "java"

    def __str__(self) -> str:
        return f"Java {'.'.join(map(str, self.version))} ({self.home})"


def find_java() -> Java:
    """The Java that ES_JAVA_HOME names, or else the newest that can run the server."""
    chosen = os.environ.get("ES_JAVA_HOME")
    homes = {home.resolve() for home in ([Path(chosen)] if chosen else _likely_homes())}
    found = sorted(filter(None, map(_read_release, homes)), reverse=True)
    rejected = []
    for java in found:
        if java.version[0] < OLDEST_SUPPORTED:
            rejected.append(f"{java} is too old")
        elif not can_reach(java.program):
            rejected.append(f"{java} cannot be run by the server's user ('nobody', when you are root)")
        else:
            return java
    cause = "; ".join(rejected) or (f"there is none in {chosen}" if chosen else "none was found")
    fix = (
        "Correct or unset ES_JAVA_HOME"
        if chosen
        else "Install one (`apt install default-jre-headless`, `brew install openjdk`) or set ES_JAVA_HOME"
    )
    raise ServerError(
        f"The local Elasticsearch needs Java {OLDEST_SUPPORTED} or newer, but {cause}. "
        f"{fix}, or set ESSTACK_URL to use another cluster."
    )


def _likely_homes() -> Iterator[Path]:
    if java_home := os.environ.get("JAVA_HOME"):
        yield Path(java_home)
    for folder in os.get_exec_path():
        if program := shutil.which("java", path=folder):
            yield Path(program).resolve().parent.parent
    for folder, pattern in INSTALL_FOLDERS:
        yield from Path(folder).expanduser().glob(pattern)


def _read_release(home: Path) -> Java | None:
    try:
        release = (home / "release").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    # Java 8 calls itself 1.8.
    match = re.search(r'^JAVA_VERSION="(?:1\.)?(\d+(?:\.\d+)*)', release, re.MULTILINE)
    return Java(tuple(map(int, match[1].split("."))), home) if match else None
