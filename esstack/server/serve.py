"""Runs the service until it is told to stop."""

import signal
import socket
from pathlib import Path

import uvicorn

from esstack.core.errors import EsstackError, UsageError
from esstack.core.progress import log
from esstack.data.judgment_files import JudgmentSource
from esstack.models.compiled.engines import usable_cores
from esstack.server.app import create_app
from esstack.server.guard import is_loopback
from esstack.stack import Stack

SHORTEST_KEY = 16
MAX_CONNECTIONS = 1000


def serve(
    stack: Stack,
    index: str,
    host: str,
    port: int,
    interleave: Path | str | None,
    grades: Path | str,
    judgments: JudgmentSource,
) -> None:
    key, local = stack.settings.serve_key, is_loopback(host)
    if not local and len(key.get_secret_value() if key else "") < SHORTEST_KEY:
        raise UsageError(
            f"Others can reach {host}. Set ESSTACK_SERVE_KEY to a secret of {SHORTEST_KEY} characters or more."
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise EsstackError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A request that waits for an LLM needs a thread but no core.
    workers = stack.settings.max_requests if stack.settings.llm else usable_cores() + 1
    with listener:
        grading = stack.grading(index, grades, judgments)
        app = create_app(
            stack.service(index=index, interleave=interleave, workers=workers),
            grading,
            local=local,
            workers=workers,
        )
        log.info(
            "Serving '%s' at http://%s:%d",
            index,
            f"[{host}]" if ":" in host else host,
            listener.getsockname()[1],
        )
        # uvicorn finishes the requests under way and then raises the signal again; that is no failure.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: None)
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=15,
            limit_concurrency=MAX_CONNECTIONS,
        )
        uvicorn.Server(config).run([listener])
