from typing import Any

import click

from esstack.cli.train.neural import generate_option, schedule_options
from esstack.cli.train.shared import run, training_options


@click.command()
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
