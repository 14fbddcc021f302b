"""Options of the methods that train a transformer."""

import click

from esstack.cli import options

schedule_options = options.combined(
    click.option(
        "--steps", type=click.IntRange(1), help="Batches to train on.  [default: one pass, up to 20,000]"
    ),
    click.option(
        "--learning-rate",
        type=click.FloatRange(0, 1, min_open=True),
        help="At its peak.  [default: by method]",
    ),
)
generate_option = click.option(
    "--generate",
    type=click.IntRange(10, 1_000_000),
    metavar="N",
    help="Queries to generate.  [default: two for every three products, 1,000 to 50,000; 500 with an LLM]",
)
