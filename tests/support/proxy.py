"""An HTTP proxy in front of a real Elasticsearch, which records requests and can alter or fail them."""

import gzip
import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import urllib3

PASSED_HEADERS = ("authorization", "accept", "content-type")


class DropConnection(Exception):
    """Raised by an intercept to close the client's connection without a reply."""


@dataclass
class Request:
    method: str
    path: str
    body: bytes = b""
    params: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)  # Names are in lower case.

    @property
    def json(self):
        return json.loads(self.body) if self.body else {}

    @property
    def lines(self):
        """The objects of a `_bulk` or `_msearch` body."""
        return [json.loads(line) for line in self.body.splitlines() if line.strip()]


@dataclass
class Response:
    status: int
    json: object = None  # Bytes are sent as they are.
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def error(cls, status, kind, reason, **details):
        """A failure in the shape that Elasticsearch gives it."""
        cause = {"type": kind, "reason": reason}
        return cls(status, {"error": {"root_cause": [cause], **cause, **details}, "status": status})


class Proxy:
    """`intercept(request, forward)` returns a Response; `forward(request)` gets the real server's.

    It can be replaced while the proxy runs. An exception in it is raised again when the proxy closes.
    """

    def __init__(self, upstream_url, intercept=None):
        self.intercept = intercept
        self.requests = []
        self._upstream_url = upstream_url.rstrip("/")
        self._upstream = urllib3.PoolManager(maxsize=16, retries=False, timeout=120)
        self._failures = []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self._server.connections = []
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._upstream.clear()
        if self._failures:
            raise self._failures[0]

    def forward(self, request):
        reply = self._upstream.request(
            request.method,
            self._upstream_url + request.path + (f"?{urlencode(request.params)}" if request.params else ""),
            body=request.body or None,
            headers={name: request.headers[name] for name in PASSED_HEADERS if name in request.headers},
        )
        kind = reply.headers.get("content-type", "text/plain")
        body = reply.json() if reply.data and "json" in kind else reply.data
        return Response(reply.status, body, {"content-type": kind})

    def answer(self, request):
        self.requests.append(request)
        try:
            return self.intercept(request, self.forward) if self.intercept else self.forward(request)
        except DropConnection:
            raise
        except Exception as failure:
            self._failures.append(failure)
            return Response.error(500, "proxy_exception", repr(failure))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(DropConnection, ConnectionError):
            super().handle()

    def _relay(self):
        response = self.server.proxy.answer(self._read_request())
        body = response.json if isinstance(response.json, bytes) else json.dumps(response.json).encode()
        headers = {"content-type": "application/json", "x-elastic-product": "Elasticsearch"}
        self.send_response(response.status)
        for name, value in {**headers, **response.headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = _relay

    def _read_request(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        target = urlsplit(self.path)
        params = dict(parse_qsl(target.query, keep_blank_values=True))
        return Request(self.command, target.path, body, params, headers)

    def log_message(self, *_):
        pass
