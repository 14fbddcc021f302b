"""One client for the local server, a container or any cluster, with retries and clear errors."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from elastic_transport import ConnectionTimeout, TlsError, TransportError
from elasticsearch import ApiError, Elasticsearch, UnsupportedProductError
from elasticsearch.serializer import OrjsonSerializer

from esstack.core.errors import ServerError, UsageError
from esstack.core.settings.sections import ClusterSettings
from esstack.index.errors import RefusedError
from esstack.index.local import LocalServer

T = TypeVar("T")
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 8

# It logs a traceback for each failure that is retried or explained here.
logging.getLogger("elastic_transport").addHandler(logging.NullHandler())


class Client(Elasticsearch):
    """The official client retries with no delay, which is no help to a busy or recovering cluster."""

    address = ""
    retries = requests_sent = 0
    _reached = False

    def retrying(self, action: Callable[[], T]) -> T:
        """Repeat `action`, with growing pauses, while it fails in a way that may pass."""
        attempt = 0
        while True:
            try:
                return action()
            except ServerError as failure:
                # An address that has never answered is more likely wrong than busy.
                allowed = self.retries if self._reached else min(self.retries, 3)
                if isinstance(failure.__cause__, ConnectionTimeout):  # Each try takes long.
                    allowed = min(allowed, len(self.transport.node_pool))
                if not failure.passing or attempt >= allowed:
                    failure.passing = False  # An outer `retrying` must not start over.
                    raise
            time.sleep(min(FIRST_PAUSE_SECONDS * 2**attempt, LONGEST_PAUSE_SECONDS))
            attempt += 1

    def perform_request(self, *args: Any, **kwargs: Any) -> Any:
        self.requests_sent += 1
        return self.retrying(lambda: self._perform_once(*args, **kwargs))

    def _perform_once(self, *args: Any, **kwargs: Any) -> Any:
        try:
            reply = super().perform_request(*args, **kwargs)
        except (ApiError, TransportError) as error:
            self._reached |= isinstance(error, ApiError)
            raise self._explain(error) from error
        self._reached = True
        return reply

    def _explain(self, error: ApiError | TransportError) -> ServerError:
        if isinstance(error, UnsupportedProductError):
            return ServerError.impersonal(f"{self.address} is not Elasticsearch 8 or 9. Check ESSTACK_URL.")
        if isinstance(error, ApiError):
            body = error.body
            return RefusedError(
                error.status_code, body.get("error", body) if isinstance(body, dict) else body
            )
        if isinstance(error, TlsError):
            return ServerError.impersonal(
                f"No trusted TLS connection to {self.address}: {error.message}. Set ESSTACK_CA_CERT to the "
                "certificate that signed the cluster's, and check the host name and that it speaks https."
            )
        if isinstance(error, ConnectionTimeout):
            late = ServerError.impersonal(
                f"The request to {self.address} timed out. Check the cluster's load, or raise "
                "ESSTACK_REQUEST_TIMEOUT."
            )
            late.passing = len(self.transport.node_pool) > 1  # A machine that is gone does not even refuse.
            return late
        unreachable = ServerError.impersonal(
            f"Cannot reach Elasticsearch at {self.address}. Check that it runs, and the address, port and "
            "scheme (http or https) in ESSTACK_URL."
        )
        unreachable.passing = True
        return unreachable


def connect(settings: ClusterSettings) -> Client:
    """With no cluster in the settings, this starts the local server if need be."""
    options: dict[str, Any] = {}
    if settings.api_key:
        options["api_key"] = settings.api_key.get_secret_value()
    elif settings.password:
        options["basic_auth"] = settings.username, settings.password.get_secret_value()
    if settings.cloud_id:
        options["cloud_id"], address = settings.cloud_id, "the Elastic Cloud deployment"
    elif settings.url:
        hosts, login = _parse_urls(settings.url)
        options = (options or login) | {"hosts": hosts}
        address = ", ".join(hosts)
    else:
        endpoint = LocalServer(settings.home, settings.server_heap_mb).start()
        options = {"hosts": endpoint.url, "basic_auth": (endpoint.username, endpoint.password)}
        address = endpoint.url
    if settings.ca_cert and not address.startswith("http:"):
        options["ca_certs"] = str(settings.ca_cert)
    try:
        client = Client(
            **options, request_timeout=settings.request_timeout, max_retries=0, serializer=OrjsonSerializer()
        )
    except ValueError as error:
        raise UsageError(f"Cannot connect with these settings: {error}") from None
    client.address, client.retries = address, settings.retries
    return client


def _parse_urls(urls: str) -> tuple[list[str], dict[str, Any]]:
    """A password in a URL is taken out of it, so that no message shows it."""
    hosts, login = [], {}
    for url in urls.split(","):
        try:
            parts = urlsplit(url.strip())
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            if (
                parts.scheme not in ("http", "https")
                or not parts.hostname
                or "@" in parts.path + parts.query + parts.fragment
            ):
                raise ValueError
        except (ValueError, KeyError):
            raise UsageError(
                "ESSTACK_URL must look like https://host:9200; separate several by commas. A password is "
                "best given as ESSTACK_PASSWORD."
            ) from None
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        hosts.append(f"{parts.scheme}://{host}:{port}{parts.path.rstrip('/')}")
        if parts.username:
            login = {"basic_auth": (unquote(parts.username), unquote(parts.password or ""))}
    return hosts, login
