"""`esstack train`, with a command for each method, and `esstack clicks`."""

from typing import Any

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
        help="Take the propensity to fall as 1/position^POWER, rather than measure it.",
    ),
    click.option(
        "--most-queries",
        type=click.IntRange(1),
        help="Run only so many of the most frequent queries.  [default: 2000]",
    ),
)


def train_on_log(kind: str, as_json: bool, columns: dict[str, str], **arguments: Any) -> None:
    options.report(as_json, options.open_stack().train(kind, log_columns=columns, **options.given(arguments)))


def training_options(kind: str) -> options.Decorator:
    return options.combined(
        options.index_option,
        options.out_option(f"trained/{kind}"),
        options.judged_options,
        options.ranking_options,
        options.common_options,
    )


def folds_option(default: int) -> options.Decorator:
    help = f"Folds of cross-validation; 1 holds out a third of the queries once.  [default: {default}]"
    return click.option("--folds", type=click.IntRange(1, 20), help=help)


def run(kind: str, as_json: bool, arguments: dict[str, Any]) -> None:
    stack = options.open_stack()
    if any(arguments[name] for name in ("judgments", "queries", "columns")):
        arguments = options.judged(stack, arguments)
    else:  # Some methods do without.
        arguments = options.without(arguments, ("queries", "columns"))
    options.report(as_json, stack.train(kind, **options.given(arguments)))


@options.command()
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


@options.command()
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


@options.command()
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


@options.command()
@click.option(
    "--teacher",
    metavar="MODEL",
    help="A cross-encoder, or an LLM as in ollama:MODEL.  [default: the present reranker]",
)
@click.option("--student", metavar="MODEL", help="The cross-encoder to start from.  [default: a small one]")
@click.option(
    "--layers",
    type=click.IntRange(1),
    help="Keep so many layers of the student, or else of the present reranker.",
)
@generate_option
@schedule_options
@training_options("distill")
def distill(as_json: bool, **arguments: Any) -> None:
    """Teach a small, fast cross-encoder the scores of a teacher. Needs no judgments.

    \b
    esstack train distill --index shop --out trained
    esstack train distill --index shop --teacher ollama:qwen3:4b
    """
    run("distill", as_json, arguments)


@options.command()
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


@options.command()
@log_options
@options.out_option("trained/clicks")
@click.option(
    "--correction",
    type=click.Choice(["ipw", "pal", "none"]),
    help="Inverse propensity weights, a position term, or raw clicks.  [default: pal]",
)
@bias_options
@options.judgments_option(
    "Judgments to test on, beside the log's last part; may be repeated.  [default: stored]"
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


@options.command("clicks")
@log_options
@options.out_option("clicks")
@bias_options
@options.ranking_options
@options.common_options
def review_clicks(as_json: bool, **arguments: Any) -> None:
    """Measure a log's position bias, estimate what this stack would earn, and write debiased judgments.

    \b
    esstack clicks clicks.jsonl --index shop --config tuned/esstack.toml
    esstack evaluate --index shop --judgments clicks/click-judgments.csv
    """
    options.report(as_json, options.open_stack().clicks(**options.given(arguments)))


@options.command()
@log_options
@options.out_option("trained/personal")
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


@click.group(commands=[ltr, encoder, reranker, distill, adapt, clicks, personal])
def train() -> None:
    """Learn from judgments, clicks or the catalogue alone.

    Each method is tested against your present stack on queries that it never saw. It writes OUT/model,
    OUT/card.md and OUT/esstack.toml, which switches the model on only if it won. Run an interrupted command
    again to go on.
    """
