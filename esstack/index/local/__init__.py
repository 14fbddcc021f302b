"""A real Elasticsearch that esstack installs and runs itself, one for each home."""

from esstack.index.local.server import Endpoint, LocalServer

__all__ = ["Endpoint", "LocalServer"]
