from typing import Any

import click

from esstack.cli import options
from esstack.cli.evaluate import out_option
from esstack.cli.tune import given

log_options = options.combined(
    click.argument("log", type=options.existing_file),
    options.index_option,
    options.column_option(
        "query, id, position, clicks, impressions, carts, purchases, time, visitor, filters, locale"
    ),
    options.dialect_options,
)
bias_options = options.combined(
    click.option(
        "--assume-bias",
        type=click.FloatRange(0, 3),
        metavar="POWER",
        help="Take looks to fall as 1/position^POWER, rather than measure them.",
    ),
    click.option(
        "--most-queries",
        type=click.IntRange(1),
        help="Run only so many of the most frequent queries.  [default: 2000]",
    ),
)


def train_on_log(kind: str, as_json: bool, columns: dict[str, str], **arguments: Any) -> None:
    trained = options.open_stack().train(kind, log_columns=columns, **given(arguments))
    options.show(as_json, trained.to_json(), str(trained))


@click.command()
@log_options
@out_option("trained/clicks")
@click.option(
    "--correction",
    type=click.Choice(["ipw", "pal", "none"]),
    help="Inverse propensity weights, a position term, or raw clicks.  [default: pal]",
)
@bias_options
@click.option(
    "--judgments",
    type=options.existing_file,
    multiple=True,
    help="Judgments to test on, beside the log's last part; may be repeated.  [default: stored]",
)
@options.gain_options
@options.seed_option
@options.ranking_options
@options.common_options
def clicks(**arguments: Any) -> None:
    """Learn the final order from a click log, corrected for position bias.

    LOG is a table of impressions or of counts, or the file that `serve --click-log` writes.

    \b
    esstack train clicks clicks.jsonl --index shop --out trained
    esstack train clicks export.csv --index shop --column position=slot_no --correction ipw
    """
    train_on_log("clicks", **arguments)


@click.command("clicks")
@log_options
@out_option("clicks")
@bias_options
@options.ranking_options
@options.common_options
def review_clicks(as_json: bool, **arguments: Any) -> None:
    """Measure a log's position bias, estimate what this stack would earn, and write debiased judgments.

    \b
    esstack clicks clicks.jsonl --index shop --config tuned/esstack.toml
    esstack evaluate --index shop --judgments clicks/click-judgments.csv
    """
    review = options.open_stack().clicks(**given(arguments))
    options.show(as_json, review.to_json(), str(review))
