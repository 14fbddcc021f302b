from typing import Any

import click

from esstack.cli.train.neural import schedule_options
from esstack.cli.train.shared import folds_option, run, training_options


@click.command()
@click.option(
    "--loss",
    type=click.Choice(["pointwise", "pairwise", "listwise"]),
    help="Cross-entropy, RankNet or LambdaLoss.  [default: listwise]",
)
@folds_option(3)
@schedule_options
@training_options("reranker")
def reranker(as_json: bool, **arguments: Any) -> None:
    """Fine-tune the cross-encoder on graded judgments.

    \b
    esstack train reranker --index shop --judgments labels.csv --loss pairwise
    """
    run("reranker", as_json, arguments)
