"""`esstack train`: one command for each method."""

import click

from esstack.cli.train.adapt import adapt
from esstack.cli.train.clicks import clicks
from esstack.cli.train.distill import distill
from esstack.cli.train.encoder import encoder
from esstack.cli.train.ltr import ltr
from esstack.cli.train.personal import personal
from esstack.cli.train.reranker import reranker


@click.group(commands=[ltr, encoder, reranker, distill, adapt, clicks, personal])
def train() -> None:
    """Learn from judgments, clicks or the catalogue alone.

    Each method is tested against your present stack on queries that it never saw. It writes OUT/model,
    OUT/card.md and OUT/esstack.toml, which switches the model on only if it won. Run an interrupted command
    again to go on.
    """
