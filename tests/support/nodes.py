"""Real Elasticsearch nodes in shapes that the local server does not take: with HTTPS, and as a cluster."""

import json
import secrets
import signal
import socket
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import trustme

from esstack.index.local.configuration import USERNAME, _password_hash
from esstack.index.local.node import Node

HEAP_MB = 512


class SecuredNode(NamedTuple):
    url: str
    password: str
    ca_cert: Path

    @property
    def username(self):
        return USERNAME


@dataclass
class Cluster:
    nodes: list[Node]
    urls: list[str]
    password: str
    username: str = USERNAME

    def kill(self, number):
        """End a node with SIGKILL and wait until it is gone."""
        assert self.nodes[number].process.end(signal.SIGKILL)


@contextmanager
def secured_node(folder, reader_password="unused-password"):
    """A node that speaks HTTPS, with a certificate from a throw-away authority.

    The user `reader` may only read the index `shop`, and `writer`, with the same password, may only change it.
    """
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1", "localhost")
    folder.mkdir(parents=True, exist_ok=True)
    ca_cert = folder / "ca.pem"
    authority.cert_pem.write_to_path(ca_cert)
    password = secrets.token_hex(16)
    settings = {
        "xpack.security.http.ssl.enabled": True,
        "xpack.security.http.ssl.key": "http.key",
        "xpack.security.http.ssl.certificate": "http.crt",
    }
    files = {"http.key": leaf.private_key_pem.bytes(), "http.crt": leaf.cert_chain_pems[0].bytes()}
    privileges = {"names": ["shop", "esstack-shop-*"], "privileges": ["read", "view_index_metadata"]}
    roles = {
        "reader": {"indices": [privileges]},
        "writer": {"indices": [privileges | {"privileges": ["manage", "write", "read"]}]},
    }
    logins = {USERNAME: password, "reader": reader_password, "writer": reader_password}
    files |= {
        "users": "".join(f"{user}:{_password_hash(secret)}\n" for user, secret in logins.items()).encode(),
        "users_roles": f"superuser:{USERNAME}\nreader:reader\nwriter:writer\n".encode(),
        "roles.yml": "".join(f"{name}: {json.dumps(role)}\n" for name, role in roles.items()).encode(),
    }
    node = Node(folder / "nodes" / "secured", password, ca_cert)
    try:
        node.launch(HEAP_MB, settings, files)
        node.wait_until_ready()
        yield SecuredNode(node.url, password, ca_cert)
    finally:
        node.process.end(signal.SIGKILL)


@contextmanager
def cluster(folder, size=3):
    """Nodes on loopback that form one cluster."""
    password = secrets.token_hex(16)
    names = [f"node-{number}" for number in range(size)]
    ports = _free_ports(size)
    nodes = [Node(folder / "nodes" / name, password) for name in names]
    shared = {
        "discovery.type": None,
        "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in ports],
        "cluster.initial_master_nodes": names,
    }
    try:
        for node, name, port in zip(nodes, names, ports, strict=True):
            node.launch(HEAP_MB, {**shared, "node.name": name, "transport.port": port})
        for node in nodes:
            node.wait_until_ready(nodes=size)
        yield Cluster(nodes, [node.url for node in nodes], password)
    finally:
        for node in nodes:
            node.process.end(signal.SIGKILL)


def _free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]
