"""The life cycle of a home's server. Every search imports this, on Windows too, so it imports little."""

import importlib.util
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from esstack.core.errors import ServerError
from esstack.core.progress import log

PORTS_TO_TRY = 100


@dataclass(frozen=True)
class Endpoint:
    url: str
    username: str
    password: str = field(repr=False)


class LocalServer:
    def __init__(self, home: Path, heap_mb: int = 1024) -> None:
        if not importlib.util.find_spec("fcntl"):
            raise ServerError(
                "The local Elasticsearch runs on Linux and macOS only. On Windows, set ESSTACK_URL to a "
                "cluster, such as one in Docker, or run esstack in WSL."
            )
        from esstack.index.local.process import NodeProcess
        from esstack.index.local.use_lock import UseLock

        self._folder = home.absolute() / "server"
        self._heap_mb = heap_mb
        self._node_folder = self._folder / "node"
        self._process = NodeProcess(self._node_folder)
        self._use = UseLock(self._folder / "in-use")
        self._password_file = self._folder / "password"
        self._port_file = self._folder / "port"
        self._ready_file = self._folder / "ready.json"

    def running(self) -> Endpoint | None:
        """The server's address, if it is up and has finished starting."""
        with self._explaining_file_errors():
            state = self._ready_state()
            return self._endpoint(state) if state else None

    def start(self) -> Endpoint:
        """The running server, installed and started first if need be. It outlives this process."""
        return self._ensure_running()[0]

    @contextmanager
    def borrowed(self) -> Iterator[Endpoint]:
        """The running server. It is stopped afterwards if this call started it and no other command uses it."""
        endpoint, started_here = self._ensure_running()
        try:
            yield endpoint
        finally:
            if started_here and self._use.is_only_holder():
                self.stop()
            elif started_here:
                log.info("Another command is using the local server, so it keeps running.")

    def stop(self) -> bool:
        """Return whether there was a server to stop. Its indices are kept."""
        with self._explaining_file_errors():
            if not self._folder.is_dir():
                return False
            with self._exclusively():
                self._ready_file.unlink(missing_ok=True)
                return self._process.stop()

    def status(self) -> dict[str, Any]:
        with self._explaining_file_errors():
            state = self._ready_state()
        return {
            "running": bool(state),
            **{name: state.get(name) for name in ("url", "pid", "version", "java", "username")},
            "log": str(self._process.log),
            "password_file": str(self._password_file),
        }

    def _ready_state(self) -> dict[str, Any]:
        # In this order: the file is deleted before a launch, so one read after the check is never stale.
        if not self._process.alive():
            return {}
        try:
            state: dict[str, Any] = json.loads(self._ready_file.read_bytes())
            os.kill(state["pid"], 0)  # The launcher outlives a crashed server by a moment.
        except (FileNotFoundError, ProcessLookupError):
            return {}
        return state

    def _endpoint(self, state: dict[str, Any]) -> Endpoint:
        return Endpoint(state["url"], state["username"], self._password_file.read_text().strip())

    def _ensure_running(self) -> tuple[Endpoint, bool]:
        """The endpoint, and whether this call started the server."""
        with self._explaining_file_errors():
            self._use.share()
        if endpoint := self.running():
            return endpoint, False
        with self._explaining_file_errors(), self._exclusively():
            if endpoint := self.running():
                return endpoint, False
            return self._endpoint(self._boot()), True

    def _boot(self) -> dict[str, Any]:
        from esstack.core.files import write_text
        from esstack.index.local.configuration import USERNAME
        from esstack.index.local.node import Node

        self._ready_file.unlink(missing_ok=True)
        self._process.stop()  # What a crash, or a command killed while it started the server, left behind.
        node = Node(self._node_folder, self._password())
        try:
            node.launch(self._heap_mb, {"http.port": self._port_range()})
            node.wait_until_ready()
            (info,) = node.get("/_nodes/_local/jvm")["nodes"].values()
        except BaseException:
            self._process.stop()
            raise
        state = {
            "url": node.url,
            "username": USERNAME,
            "pid": info["jvm"]["pid"],
            "version": info["version"],
            "java": info["jvm"]["version"],
        }
        write_text(self._port_file, node.url.rpartition(":")[2])
        write_text(self._ready_file, json.dumps(state))
        return state

    def _password(self) -> str:
        import secrets

        self._password_file.touch(mode=0o600)
        self._password_file.chmod(0o600)
        if not self._password_file.read_text().strip():
            self._password_file.write_text(secrets.token_hex(24))
        return self._password_file.read_text().strip()

    def _port_range(self) -> str:
        """Elasticsearch binds the first free port of a range, so no other program can come in between."""
        import secrets

        try:
            first = int(self._port_file.read_text())
        except (FileNotFoundError, ValueError):
            first = 20_000 + secrets.randbelow(10_000)  # Below the ports of outgoing connections.
        return f"{first}-{first + PORTS_TO_TRY}"

    def _exclusively(self) -> AbstractContextManager[None]:
        from esstack.core.files import locked

        return locked(self._folder / "control.lock", "starting or stopping the local Elasticsearch")

    @contextmanager
    def _explaining_file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ServerError(
                f"Cannot manage the local Elasticsearch in {self._folder}: {error}. "
                "Set ESSTACK_HOME to a folder of your own with space to spare."
            ) from error
