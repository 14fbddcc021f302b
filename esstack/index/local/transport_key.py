"""A key for the node-to-node port, which asks for no password and would be open to every local user."""

import os
import subprocess
from pathlib import Path

from esstack.core.errors import ServerError
from esstack.core.files import replacing
from esstack.index.local.java import Java

STORE, CERTIFICATE = "transport.p12", "transport.crt"
STORE_PHRASE = "esstack"  # No secret: the format needs one, and the folder's mode protects the key.

SETTINGS: dict[str, object] = {
    "xpack.security.transport.ssl.enabled": True,
    "xpack.security.transport.ssl.verification_mode": "certificate",
    "xpack.security.transport.ssl.keystore.path": STORE,
    "xpack.security.transport.ssl.keystore.password": STORE_PHRASE,
    "xpack.security.transport.ssl.certificate_authorities": [CERTIFICATE],
}


def key_files(parent: Path, java: Java) -> dict[str, bytes]:
    """The key and certificate kept in `parent`, made on first use. Only nodes that share them can talk."""
    folder = parent / "transport-key"
    if not folder.exists():
        with replacing(folder) as scratch:
            scratch.mkdir(mode=0o700)
            _keytool(
                java, scratch, "-genkeypair", "-keyalg", "EC", "-dname", "CN=esstack", "-validity", "36500"
            )
            _keytool(java, scratch, "-exportcert", "-rfc", "-file", CERTIFICATE)
    return {name: (folder / name).read_bytes() for name in (STORE, CERTIFICATE)}


def _keytool(java: Java, folder: Path, *arguments: str) -> None:
    keytool = java.program.with_name("keytool")
    store = ("-storetype", "PKCS12", "-storepass", STORE_PHRASE, "-keystore", STORE)
    done = subprocess.run(
        [keytool, *arguments, *store], cwd=folder, env={"PATH": os.defpath}, capture_output=True, text=True
    )
    if done.returncode:
        output = (done.stdout + done.stderr).strip()
        raise ServerError(f"{keytool} failed: {output}. Set ES_JAVA_HOME to a Java that works.")
