"""Notices and progress bars. Both go to stderr, and only when the `esstack` logger shows INFO."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("esstack")

SECONDS_BETWEEN_LOG_LINES = 10


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that reports so many more items done: a bar on a terminal, else a line now and then."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(label, total=total)
            yield lambda count: bar.advance(task, count)
        return

    done, started = 0, time.monotonic()
    logged_at = started

    def advance(count: int) -> None:
        nonlocal done, logged_at
        done += count
        if time.monotonic() - logged_at > SECONDS_BETWEEN_LOG_LINES:
            logged_at = time.monotonic()
            left = timedelta(seconds=round((logged_at - started) * max((total or 0) / max(done, 1) - 1, 0)))
            log.info("%s: %s%s", label, f"{done:,}", f" of {total:,}, about {left} left" if total else "")

    log.info("%s...", label)
    yield advance
