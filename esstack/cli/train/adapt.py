from typing import Any

import click

from esstack.cli.train.neural import generate_option, schedule_options
from esstack.cli.train.shared import run, training_options


@click.command()
@click.option(
    "--model", type=click.Choice(["encoder", "reranker"]), help="What to train.  [default: encoder]"
)
@generate_option
@schedule_options
@training_options("adapt")
def adapt(as_json: bool, **arguments: Any) -> None:
    """Fit a model to the catalogue, on queries generated from its products. Needs no judgments.

    --llm writes the queries; without it they are made of the words of each product.

    \b
    esstack train adapt --index shop --model reranker --llm ollama:qwen3:4b
    """
    run("adapt", as_json, arguments)
