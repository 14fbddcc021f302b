"""What every request passes first: who may ask, how much, and how many at once."""

import hmac
import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from esstack.core.errors import for_the_log
from esstack.core.progress import log

MAX_BODY_BYTES = 5_000_000
OPEN_PATHS = ("/", "/healthz", "/docs", "/openapi.json", "/page.js", "/page.css")
"""These hold no data, and do no work."""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(status: int, message: str) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"message": message}, status, headers)


class Guard:
    def __init__(
        self, app: ASGIApp, *, key: str | None, local: bool, capacity: int, count: Callable[[str, int], None]
    ) -> None:
        self._app, self._key, self._local, self._capacity, self._count = app, key, local, capacity, count
        self._busy = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count(getattr(scope.get("route"), "path", "other"), message["status"])
            await send(message)

        refused = self._refuse(scope["path"], Headers(scope=scope))
        # Read before a place is taken, so that slow senders cannot hold all places.
        body = b""
        while refused is None and scope["path"] not in OPEN_PATHS:
            message = await receive()
            body += message.get("body", b"")
            if len(body) > MAX_BODY_BYTES:
                refused = refusal(413, f"A request may hold at most {MAX_BODY_BYTES:,} bytes.")
            elif not message.get("more_body"):
                break
        works = scope["path"] not in (*OPEN_PATHS, "/metrics")
        if refused is None and works and self._busy >= self._capacity:
            refused = refusal(503, "The service is at capacity. Try again shortly.")
        if refused:
            return await refused(scope, receive, counting)
        waiting = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        self._busy += works
        try:
            return await self._app(scope, replay, counting)
        except Exception as error:  # The web server would log its message too.
            log.error("%s", for_the_log(error))
            return await refusal(500, "The request failed. The service's log has the cause.")(
                scope, receive, counting
            )
        finally:
            self._busy -= works

    def _refuse(self, path: str, headers: Headers) -> JSONResponse | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Else any web page could use the shopper's browser to reach this port.
        if self._local and not (is_loopback(_hostname(f"//{host}")) and origin in (None, f"http://{host}")):
            return refusal(403, "This service answers only its own loopback address and its own page.")
        if self._local and headers.get("sec-fetch-site") == "cross-site" and path not in OPEN_PATHS:
            return refusal(403, "This service answers only its own page.")
        given = headers.get("authorization", "").removeprefix("Bearer ") or headers.get("x-api-key", "")
        if (
            self._key
            and path not in OPEN_PATHS
            and not hmac.compare_digest(given.encode(), self._key.encode())
        ):
            return refusal(401, "Send the service's key as `Authorization: Bearer KEY`.")
        return None


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
