"""Turns what goes wrong with Elasticsearch into one message with its fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from esstack.core.errors import ServerError

RETRY_STATUSES = (429, 500, 502, 503, 504)


class RefusedError(ServerError):
    """Elasticsearch answered with an error: for a request, one search of several, or one document."""

    def __init__(self, status: int, error: Any, subject: str = "the request") -> None:
        self.status = status
        self.reason = ": ".join(dict.fromkeys(_reasons(error))) or "no reason given"
        types = ", ".join(dict.fromkeys(_types(error))) or "no reason given"
        self.disk_full = "TOO_MANY_REQUESTS/12/" in self.reason or "No space left on device" in self.reason
        self.serverless = "when running in serverless mode" in self.reason
        self.passing = status in RETRY_STATUSES and not self.disk_full
        super().__init__(
            f"Elasticsearch refused {subject} ({status}): {self.reason[:600]}.{self._fix()}",
            loggable=f"Elasticsearch refused a request ({status}): {types}.{self._fix()}",
        )

    def _fix(self) -> str:
        if self.disk_full:
            return " Its disk is full: free some space, then run this again."
        if self.status == 401:
            return " Check ESSTACK_USERNAME and ESSTACK_PASSWORD, or ESSTACK_API_KEY."
        if self.status == 403 and "license" not in self.reason:
            return (
                " Grant this user or API key the privilege that it names. To scan an alias takes `read` on the "
                "indices behind it too."
            )
        if self.status == 413:
            return " Raise http.max_content_length, or the limit of a proxy in front of it."
        if self.passing:
            return " It is overloaded or unwell, and retrying did not help: check the cluster's health."
        return ""


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        if refusal.status not in statuses:
            raise


def _reasons(error: Any) -> Iterator[str]:
    """The outer reason is often just "all shards failed"; the cause lies deeper."""
    if isinstance(error, dict):
        if error.get("reason"):
            yield from _reasons(error["reason"])
        elif error.get("type"):
            yield error["type"]
        for deeper in _causes(error):
            yield from _reasons(deeper)
    elif error:
        yield " ".join(str(error).split())


def _types(error: Any) -> Iterator[str]:
    """Unlike a reason, a type never quotes the request."""
    if isinstance(error, dict):
        yield from filter(None, [error.get("type")])
        for deeper in (error.get("reason"), *_causes(error)):
            yield from _types(deeper)


def _causes(error: dict[str, Any]) -> list[Any]:
    return [error.get("caused_by"), *error.get("root_cause", ()), *error.get("suppressed", ())]
