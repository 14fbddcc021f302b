"""One Elasticsearch node: laying out its folder, launching it and waiting until it serves."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import urllib3

from esstack.core.errors import ServerError
from esstack.core.progress import log
from esstack.index.local import transport_key
from esstack.index.local.account import hand_over
from esstack.index.local.configuration import USERNAME, config_files
from esstack.index.local.distribution import install
from esstack.index.local.java import Java, find_java
from esstack.index.local.placement import place
from esstack.index.local.process import NodeProcess

SECONDS_TO_START = 300
IDLE_CHECKS_BEFORE_ACCEPTING_RED = 10


class Node:
    def __init__(self, folder: Path, password: str, ca_cert: Path | None = None) -> None:
        """`ca_cert` is for a node whose settings turn on HTTPS."""
        self.folder = place(folder)
        self._key_folder = folder.parent
        self.process = NodeProcess(self.folder)
        self._password = password
        self._scheme = "https" if ca_cert else "http"
        self._http = urllib3.PoolManager(
            headers=urllib3.make_headers(basic_auth=f"{USERNAME}:{password}"),
            ca_certs=str(ca_cert) if ca_cert else None,
            retries=False,
            timeout=10,
        )

    def launch(
        self, heap_mb: int, settings: Mapping[str, object], files: Mapping[str, bytes] | None = None
    ) -> None:
        """Start the node without waiting for it. `files` are added to its config folder."""
        java = find_java()
        distribution = install(self.folder.parent)
        paths = {"path.data": str(self.folder / "data"), "path.logs": str(self.folder / "logs")}
        settings = {**paths, **transport_key.SETTINGS, **settings}
        config = config_files(distribution, settings, heap_mb, self._password)
        config |= transport_key.key_files(self._key_folder, java)
        self._lay_out({**config, **(files or {})})
        # Nothing is inherited: the user's ES_* and Java variables are meant for other programs.
        environment = {"PATH": os.defpath, "LC_ALL": "C.UTF-8", "ES_TMPDIR": str(self.folder / "tmp")}
        log.info("Starting the local Elasticsearch with %s", java)
        self.process.launch(self._command(java, distribution), environment, distribution)

    def _lay_out(self, config: Mapping[str, bytes]) -> None:
        """All but the data is made anew and handed over last: root never writes where others can."""
        folders = [self.folder / name for name in ("config", "logs", "tmp")]
        for folder in folders:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
            folder.mkdir(mode=0o700)
        for name, content in config.items():
            (self.folder / "config" / name).write_bytes(content)
        (self.folder / "data").mkdir(mode=0o700, exist_ok=True)
        hand_over(*(self.folder / "config").iterdir(), *folders, self.folder / "data")

    def _command(self, java: Java, distribution: Path) -> list[str]:
        """What bin/elasticsearch runs, less its need for bash and a JVM that only checks the version."""
        return [
            str(java.program),
            *("-Xms4m", "-Xmx64m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
            "-Dcli.name=server",
            "-Dcli.libs=lib/tools/server-cli",
            f"-Des.path.home={distribution}",
            f"-Des.path.conf={self.folder / 'config'}",
            "-Des.distribution.type=zip",
            "-Des.java.type=ES_JAVA_HOME",
            *("-cp", "lib/*:lib/cli-launcher/*"),
            "org.elasticsearch.launcher.CliToolLauncher",
        ]

    @property
    def url(self) -> str:
        """Known once the node has bound its port."""
        port = int((self.folder / "logs" / "http.ports").read_text().rpartition(":")[2])
        return f"{self._scheme}://127.0.0.1:{port}"

    def get(self, path: str) -> Any:
        return self._http.request("GET", self.url + path).json()

    def wait_until_ready(self, nodes: int = 1) -> None:
        """Return when the cluster has so many nodes and every shard that can be recovered has been."""
        idle_checks = 0
        for health in self._health_reports(nodes):
            if not health["timed_out"]:
                return
            work = ("initializing_shards", "number_of_in_flight_fetch", "number_of_pending_tasks")
            idle = health["unassigned_shards"] and not any(health[name] for name in work)
            idle_checks = idle_checks + 1 if idle else 0
            if idle_checks == IDLE_CHECKS_BEFORE_ACCEPTING_RED:
                # One damaged index must not take the others, or the means to replace it, away.
                log.warning("An index is damaged and must be ingested again. See %s", self.process.log)
                return
        raise ServerError(f"Elasticsearch was not ready after {SECONDS_TO_START} s. See {self.process.log}")

    def _health_reports(self, nodes: int) -> Iterator[dict[str, Any]]:
        path = (
            "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true"
            f"&wait_for_nodes={nodes}&timeout=1s&master_timeout=1s"
        )
        deadline = time.monotonic() + SECONDS_TO_START
        while time.monotonic() < deadline:
            if not self.process.alive():
                cause = failure_cause(self.process.log.read_text(encoding="utf-8", errors="replace"))
                raise ServerError(f"Elasticsearch did not start: {cause}\nIts log is {self.process.log}")
            try:
                reply = self.get(path)
            except (FileNotFoundError, ValueError, urllib3.exceptions.HTTPError):
                reply = {}
            if "timed_out" in reply:
                yield reply
            time.sleep(0.05)


def failure_cause(server_log: str) -> str:
    """The lines of a log that say why the node ended: the exception or the JVM's complaint."""
    lines = [line.strip() for line in server_log.splitlines() if line.strip()]
    telling = r"(Caused by: )?[\w.$]+(Exception|Error): |Error|ERROR|Invalid |Could not |# There is"
    noise = "ERROR: Elasticsearch did not exit normally"
    causes = [line for line in lines if re.match(telling, line) and not line.startswith(noise)]
    return "\n".join(line[:400] for line in list(dict.fromkeys(causes or lines))[-4:]) or "it logged nothing"
