from typing import Any

import click

from esstack.cli import options
from esstack.cli.evaluate import out_option
from esstack.cli.train.clicks import log_options, train_on_log


@click.command()
@log_options
@out_option("trained/personal")
@options.seed_option
@options.ranking_options
@options.common_options
def personal(**arguments: Any) -> None:
    """Learn from visits how a shopper's recent products should bend the ranking.

    LOG is a click log with a visitor or session, or a table of the products that each one viewed.

    \b
    esstack train personal clicks.jsonl --index shop --out trained
    esstack search apple --index shop --config trained/esstack.toml --history P17 --history P4
    """
    train_on_log("personal", **arguments)
