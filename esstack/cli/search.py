from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from esstack.cli import options
from esstack.core.frames import aligned, printable

if TYPE_CHECKING:
    from esstack.core import Hits

TITLE_WIDTH = 70


@options.command()
@click.argument("text")
@options.index_option
@click.option(
    "--stage", help="Stop after this stage: baseline, bm25, dense, hybrid, rescore, cross_encoder or llm."
)
@click.option("--top", default=10, show_default=True, help="Hits to show.")
@options.locale_option
@click.option("--verbatim", is_flag=True, help="Search for the text as typed, with no rewriting.")
@click.option(
    "--history",
    multiple=True,
    metavar="ID",
    help="A recent product of the shopper's; repeat it, oldest first.",
)
@options.filter_option
@options.parameter_option
@options.ranking_options
@options.common_options
def search(as_json: bool, **arguments: Any) -> None:
    """Search an index, and show each hit's rank at every stage.

    \b
    esstack search "waterproof hiking boots" --index demo
    esstack search sofa --index demo --filter 'price<500' --filter 'stock>0'
    """
    hits = options.open_stack().search(**arguments)
    ranking = hits.ranking
    for note in (
        *ranking.notes.values(),
        *(f"{name} fell back: {why}." for name, why in ranking.fallbacks.items()),
    ):
        click.echo(printable(note), err=True)
    reply = {
        "hits": [hit.to_json() for hit in hits],
        "query": ranking.request.text,
        "rewrites": ranking.notes,
        "fallbacks": ranking.fallbacks,
    }
    options.show(as_json, reply, _table(hits))


def _table(hits: Hits) -> str:
    if not hits:
        return "No products found."
    stages = [step.name for step in hits.ranking.steps]
    rows = [
        [
            printable(hit.id),
            printable(hit.product.label[:TITLE_WIDTH]),
            *(str(hit.stages[name].rank) if name in hit.stages else "-" for name in stages),
        ]
        for hit in hits
    ]
    return aligned([["Id", "Title", *stages], *rows], text_columns=2)
