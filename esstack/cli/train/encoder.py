from typing import Any

import click

from esstack.cli.train.neural import schedule_options
from esstack.cli.train.shared import folds_option, run, training_options


@click.command()
@folds_option(1)
@schedule_options
@training_options("encoder")
def encoder(as_json: bool, **arguments: Any) -> None:
    """Fine-tune the encoder on judgments, and test it on a scratch copy of the index.

    \b
    esstack train encoder --index shop --judgments labels.csv --out trained
    esstack ingest products.csv --index shop --config trained/esstack.toml
    """
    run("encoder", as_json, arguments)
