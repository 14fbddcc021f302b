from typing import Any

import click

from esstack.cli import options
from esstack.cli.evaluate import out_option
from esstack.cli.tune import given, judged_options


def training_options(kind: str) -> options.Decorator:
    return options.combined(
        options.index_option,
        out_option(f"trained/{kind}"),
        judged_options,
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
        arguments = {name: value for name, value in arguments.items() if name not in ("queries", "columns")}
    trained = stack.train(kind, **given(arguments))
    options.show(as_json, trained.to_json(), str(trained))
