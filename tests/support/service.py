"""The real service on a free loopback port, in a thread."""

import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from esstack.server.app import create_app


@contextmanager
def serving(stack, index, folder, *, local=True, interleave=None):
    """Yields an HTTP client, whose `service` is the one that it talks to."""
    service = stack.service(index=index, interleave=interleave)
    app = create_app(service, stack.grading(index, folder / "grades.csv"), local=local, workers=3)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=60) as client:
                client.service, client.url = service, url
                yield client
        finally:
            server.should_exit = True
            thread.join()


def search(client, q, status=200, **parameters):
    reply = client.get("/search", params={"q": q, **parameters})
    assert reply.status_code == status, reply.text
    return reply.json()


def found(reply):
    return [hit["id"] for hit in reply["hits"]]


def every_page(client, q, top=37, **parameters):
    """The matches. It checks that they come first, each once, and are as many as `total` says."""
    total = search(client, q, **parameters)["total"]
    pages = [search(client, q, top=top, offset=offset, **parameters) for offset in range(0, total + top, top)]
    assert {page["total"] for page in pages} == {total}
    hits = [hit for page in pages for hit in page["hits"]]
    assert len(hits) == len({hit["id"] for hit in hits})
    assert [hit["match"] for hit in hits] == [True] * total + [False] * (len(hits) - total)
    return hits[:total]
