"""`esstack train`: one command for each method."""

import click

from esstack.cli.train.ltr import ltr


@click.group(commands=[ltr])
def train() -> None:
    """Learn from judgments, clicks or the catalogue alone.

    Each method is tested against your present stack on queries that it never saw. It writes OUT/model,
    OUT/card.md and OUT/esstack.toml, which switches the model on only if it won. Run an interrupted command
    again to go on.
    """
