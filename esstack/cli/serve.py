from typing import Any

import click

from esstack.cli import options

judgments_option = options.judgments_option("A file of judgments.  [default: the stored ones]")


@options.command()
@options.index_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs ESSTACK_SERVE_KEY."
)
@judgments_option
@click.option(
    "--grades",
    type=options.new_file,
    default="grades.csv",
    show_default=True,
    help="Where the page saves grades.",
)
@options.setting("--click-log", "Log searches, impressions and clicks to this file.", type=options.new_file)
@options.query_log_option
@click.option(
    "--interleave", type=options.existing_file, help="The settings file of a rival pipeline, B, to mix in."
)
@options.ranking_options
@options.common_options
def serve(as_json: bool, **arguments: Any) -> None:
    """Serve the pipeline over HTTP, with a page that shows its stages.

    \b
    esstack serve --index shop --config tuned/esstack.toml
    curl 'localhost:8000/search?q=red+mug&filter=price<20&facet=brand'
    """
    options.open_stack().serve(**arguments)


@options.command()
@options.index_option
@click.option("--query", metavar="TEXT", help="Fill in this query and its vector, for Kibana's console.")
@judgments_option
@options.ranking_options
@options.common_options
def export(as_json: bool, **arguments: Any) -> None:
    """Print the retrieval request, for your own application.

    It says what it leaves out, and what that very request scores.

    \b
    esstack export --index shop --config tuned/esstack.toml
    """
    options.report(as_json, options.open_stack().export(**arguments))
