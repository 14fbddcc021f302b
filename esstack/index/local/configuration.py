"""The files in a node's config folder."""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping
from pathlib import Path

USERNAME = "esstack"

SETTINGS: dict[str, object] = {
    "cluster.name": "esstack",
    "node.name": "local",
    "discovery.type": "single-node",
    "network.host": "127.0.0.1",
    "http.port": 0,
    "transport.port": 0,
    "node.portsfile": True,
    "xpack.security.enabled": True,
    "xpack.security.authc.reserved_realm.enabled": False,
    "xpack.ml.enabled": False,
    # The watermarks are shares of the disk: they would lock indices on a laptop with 40 GB to spare.
    "cluster.routing.allocation.disk.threshold_enabled": False,
    # That breaker counts garbage as use unless the collector is G1.
    "indices.breaker.total.use_real_memory": False,
}

LOGGING = """\
status = error
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%-5p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def config_files(
    distribution: Path, settings: Mapping[str, object], heap_mb: int, password: str
) -> dict[str, bytes]:
    """File contents by name. A setting of None removes the default."""
    merged = {name: value for name, value in {**SETTINGS, **settings}.items() if value is not None}
    files = {
        "elasticsearch.yml": json.dumps(merged, indent=2, ensure_ascii=False),  # JSON is YAML.
        "jvm.options": _jvm_options(distribution, heap_mb),
        "log4j2.properties": LOGGING,
        "users": f"{USERNAME}:{_password_hash(password)}\n",
        "users_roles": f"superuser:{USERNAME}\n",
        "roles.yml": "",
    }
    return {name: text.encode() for name, text in files.items()}


def _jvm_options(distribution: Path, heap_mb: int) -> str:
    """Elastic's options, made to suit a small heap on few cores."""
    shipped = (distribution / "config" / "jvm.options").read_text(encoding="utf-8").splitlines()
    unwanted = ("#", "-XX:+UseG1GC", "-XX:+HeapDumpOnOutOfMemoryError", "-Xlog:gc")
    ours = [
        f"-Xms{heap_mb}m",
        f"-Xmx{heap_mb}m",
        "-XX:+UseParallelGC",  # G1's concurrent threads would compete with indexing and the models.
        "-XX:-AlwaysPreTouch",
        "-XX:-UsePerfData",
        # The core distribution cannot create the security index, and would try again and again.
        "-Des.queryable_built_in_roles_enabled=false",
    ]
    return "\n".join([line for line in shipped if line and not line.startswith(unwanted)] + ours) + "\n"


def _password_hash(password: str) -> str:
    """What `elasticsearch-users` would write, without a second JVM or a password on its command line."""
    rounds, salt = 10_000, secrets.token_bytes(32)
    key = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds, dklen=32)
    return f"{{PBKDF2}}{rounds}${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"
