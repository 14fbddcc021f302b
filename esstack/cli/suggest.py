from typing import Any

import click

from esstack.cli import options
from esstack.core.frames import printable


@options.command()
@click.argument("text")
@options.index_option
@click.option("--top", default=8, show_default=True, help="Suggestions to show.")
@options.locale_option
@options.filter_option
@options.parameter_option
@options.query_log_option
@options.dialect_options
@options.external_options
@options.common_options
def suggest(as_json: bool, **arguments: Any) -> None:
    """Complete a half-typed query, as a search box would.

    \b
    esstack suggest "steel wa" --index demo
    esstack suggest sams --index shop --query-log searches.csv --filter 'stock>0'
    """
    texts = options.open_stack().suggest(**arguments)
    reply = {"suggestions": [{"text": text} for text in texts]}
    options.show(as_json, reply, "\n".join(map(printable, texts)) or "No suggestions.")
