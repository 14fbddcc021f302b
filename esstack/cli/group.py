"""What every command shares: notices on stderr, and a failure as one message."""

import gc
import logging
import os
import sys
from typing import Any

import click

from esstack.core.errors import EsstackError, UsageError


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        gc.set_threshold(50_000)  # At the default, a tenth of start-up goes to looking for cycles.
        log = logging.getLogger("esstack")
        log.handlers = [logging.StreamHandler(sys.stderr)]
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (EsstackError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            raise click.exceptions.Exit(2 if isinstance(error, UsageError) else 1) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of use.
