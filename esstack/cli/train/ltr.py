from typing import Any

import click

from esstack.cli.train.shared import folds_option, run, training_options


@click.command()
@click.option(
    "--pre-rank", is_flag=True, help="Train the pre-ranker, which picks what the cross-encoder reads."
)
@click.option(
    "--candidates",
    type=click.IntRange(10, 1000),
    help="Products that the pre-ranker chooses from.  [default: 300]",
)
@folds_option(5)
@training_options("ltr")
def ltr(as_json: bool, **arguments: Any) -> None:
    """Learn the final order from judgments, with LambdaMART.

    \b
    esstack train ltr --index shop --judgments labels.csv --out trained
    esstack serve --index shop --config trained/esstack.toml
    """
    run("ltr", as_json, arguments)
