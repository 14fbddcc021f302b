from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from esstack.cli import options
from esstack.cli.evaluate import show_results
from esstack.cli.ingest import describe_ingest, source_options
from esstack.cli.server import local_server


@options.command()
@click.option(
    "--data",
    "source",
    default="sample",
    help="Any source that `ingest` takes.  [default: the bundled sample]",
)
@click.option("--index", default="demo", show_default=True, metavar="NAME", help="The index's name.")
@options.out_option("results/demo")
@source_options
@options.llm_options
@options.common_options
def demo(as_json: bool, index: str, out: Path, **arguments: Any) -> None:
    """Do the whole job on a small bundled catalogue.

    Ingests, evaluates every stage, and stops the local server if it had to start it.
    """
    from esstack.cli.checkup import check_llm

    stack = options.open_stack()
    settings = stack.settings
    check_llm(settings)
    with local_server(settings).borrowed() if settings.uses_local_server else nullcontext():
        click.echo(describe_ingest(stack.ingest(index=index, disposable=True, **arguments)), err=True)
        results = stack.evaluate(index=index, out=out)
    show_results(results, out, as_json)
