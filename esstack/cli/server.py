from __future__ import annotations

from typing import TYPE_CHECKING

import click

from esstack.cli import options

if TYPE_CHECKING:
    from esstack.core.settings import Settings
    from esstack.index.local import LocalServer

server_options = options.combined(options.config_option, options.json_option)


def local_server(settings: Settings) -> LocalServer:
    from esstack.index.local import LocalServer

    return LocalServer(settings.home, settings.server_heap_mb)


@click.group()
def server() -> None:
    """Start, stop or look at the local Elasticsearch."""


@server.command(cls=options.Command)
@server_options
def start(as_json: bool) -> None:
    """Start it, fetching it the first time."""
    local = local_server(options.load_settings())
    local.start()
    _show_status(local, as_json)


@server.command(cls=options.Command)
@server_options
def stop(as_json: bool) -> None:
    """Stop it. Its indices stay."""
    stopped = local_server(options.load_settings()).stop()
    options.show(
        as_json, {"running": False, "stopped": stopped}, "Stopped." if stopped else "It was not running."
    )


@server.command(cls=options.Command)
@server_options
def status(as_json: bool) -> None:
    """Say whether it runs, where, and where its password is."""
    _show_status(local_server(options.load_settings()), as_json)


def _show_status(local: LocalServer, as_json: bool) -> None:
    facts = local.status()
    shown = facts | {"running": "yes" if facts["running"] else "no"}
    options.show(
        as_json, facts, "\n".join(f"{name}: {value}" for name, value in shown.items() if value is not None)
    )
