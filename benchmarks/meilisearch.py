"""A Meilisearch server of its own on loopback, with the default settings."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx

from esstack.core import TEXT_FIELDS

MOST_HITS = 10_000


class Meilisearch:
    def __init__(self, client):
        self._client = client

    def load(self, name, products, facets=()):
        documents = [
            {"number": number, "sku": p.id, **{field: p.value(field) for field in (*TEXT_FIELDS, *facets)}}
            for number, p in enumerate(products)
        ]
        settings = {"searchableAttributes": [*TEXT_FIELDS, "sku"], "pagination": {"maxTotalHits": MOST_HITS}}
        settings["filterableAttributes"] = list(facets)
        self._client.patch(f"/indexes/{name}/settings", json=settings).raise_for_status()
        task = self._client.post(f"/indexes/{name}/documents?primaryKey=number", json=documents).json()
        while (status := self._client.get(f"/tasks/{task['taskUid']}").json())["status"] != "succeeded":
            assert status["status"] != "failed", status
            time.sleep(0.2)

    def search(self, name, text, top=10, **options):
        body = {"q": text, "limit": top, "attributesToRetrieve": ["sku"], **options}
        return [hit["sku"] for hit in self._client.post(f"/indexes/{name}/search", json=body).json()["hits"]]


@contextmanager
def meilisearch(program):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://{address}", timeout=300) as client,
    ):
        command = [program, "--no-analytics", "--http-addr", address, "--log-level", "ERROR"]
        server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            while server.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/health")
                    break
                time.sleep(0.1)
            yield Meilisearch(client)
        finally:
            server.terminate()
            server.wait()
