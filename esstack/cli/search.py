from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from esstack.cli import options
from esstack.core import LIST_FIELDS
from esstack.core.frames import aligned, printable

if TYPE_CHECKING:
    from esstack.core import Hits

TITLE_WIDTH = 70
NEAR_MISS = "~ "


@options.command()
@click.argument("text", default="")
@options.index_option
@click.option(
    "--stage",
    help="Stop after this stage: baseline, bm25, dense, hybrid, match, rescore, cross_encoder or llm.",
)
@click.option("--top", default=10, show_default=True, help="Hits to show.")
@click.option("--offset", default=0, help="Hits to skip.")
@click.option(
    "--sort", metavar="FIELD", help="Order the matches by a field: price, or -price for falling order."
)
@click.option("--facet", "facets", multiple=True, metavar="FIELD", help="Count its values; may be repeated.")
@click.option("--facet-size", default=20, show_default=True, help="Values listed in each facet.")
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
    esstack search --index demo --filter category=Sofas --facet brand --sort price
    """
    stack = options.open_stack()
    hits = stack.search(**arguments)
    ranking = hits.ranking
    fallbacks = (f"{name} fell back: {why}." for name, why in ranking.fallbacks.items())
    for note in filter(None, (*ranking.notes.values(), ranking.relaxed, *fallbacks)):
        click.echo(printable(note), err=True)
    sorted_by = [arguments["sort"].removeprefix("-")] if arguments["sort"] else []
    blocks = [_table(hits, sorted_by), *(_facet(*pair) for pair in hits.facets.items())]
    options.show(as_json, hits.to_json((*LIST_FIELDS, *stack.settings.shown_fields)), "\n\n".join(blocks))


def _table(hits: Hits, fields: Sequence[str]) -> str:
    if not hits:
        return "No products found."
    stages = (
        [] if fields else [step.name for step in hits.ranking.steps]
    )  # Sorted by a field, ranks tell nothing.
    variant = ["Variant"] * any(hit.variant for hit in hits)
    rows = [
        [
            printable(hit.id),
            printable(("" if hit.match else NEAR_MISS) + hit.product.label[:TITLE_WIDTH]),
            *(printable(str((hit.variant or {}).get("sku", "-"))) for _ in variant),
            *(printable(str(hit.value(field))) for field in fields),
            *(str(hit.stages[name].rank) if name in hit.stages else "-" for name in stages),
        ]
        for hit in hits
    ]
    table = aligned([["Id", "Title", *variant, *fields, *stages], *rows], text_columns=2 + len(variant))
    legend = f" {NEAR_MISS}marks a near miss." * any(not hit.match for hit in hits)
    return f"{table}\nMatches: {hits.total:,}.{legend}"


def _facet(name: str, facet: Any) -> str:
    if isinstance(facet, list):
        rows = [
            ("  " * row.get("depth", 0) + str(row.get("label", row["value"])), row["count"]) for row in facet
        ]
    else:
        buckets = facet.get("buckets") or [{"from": facet["min"], "to": facet["max"]} | facet] * bool(
            facet["count"]
        )
        rows = [(f"{bucket['from']} to {bucket['to']}", bucket["count"]) for bucket in buckets]
    return aligned([[printable(name), "Matches"], *([printable(text), f"{count:,}"] for text, count in rows)])
