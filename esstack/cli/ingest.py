from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from esstack.cli import options

if TYPE_CHECKING:
    from esstack.index.building.ingest import IngestReport

allow_shrink_option = click.option(
    "--allow-shrink", is_flag=True, help="Let this remove over a third of the index's products."
)
source_options = options.combined(
    click.option(
        "--locale",
        help="Language: us, es, jp or a code such as de. For ESCI also several (us,es) or all.  [default: us]",
    ),
    click.option(
        "--split", default="test", show_default=True, help="Which queries: test, train, dev or all."
    ),
    click.option(
        "--version",
        type=click.Choice(["small", "large"]),
        default="small",
        show_default=True,
        help="ESCI's version.",
    ),
    options.sample_options,
    allow_shrink_option,
)


@options.command()
@click.argument("source")
@options.index_option
@source_options
@options.catalogue_file_options
@options.encoder_option
@options.setting("--shards", "Primary shards.  [default: 1]", type=int)
@options.setting("--replicas", "Replicas.  [default: 1 if there is a second node]", type=int)
@options.setting("--ray", "Spread embedding and loading over this Ray cluster.", metavar="ADDRESS")
@options.preset_option
@click.option("--force", is_flag=True, help="Build again even if nothing has changed.")
@options.common_options
def ingest(as_json: bool, **arguments: Any) -> None:
    """Load a catalogue, with its judgments, into an index.

    SOURCE is a catalogue file (CSV, TSV, JSON, JSON Lines, Parquet or xlsx, compressed or not), an export of
    Shopify or WooCommerce, a Google Merchant feed, a folder in ESCI, WANDS or BEIR layout, `esci` to download that
    data set (1.2 GB), or `sample`.
    The old index serves until the new one is whole. With --sample, ESCI keeps only those queries' products.
    An index keeps its judgments, and its locale, columns and build settings until you give others.

    \b
    esstack ingest esci --index esci --sample 500
    esstack ingest products.csv --index shop --column id=Art.-Nr.
    """
    report = options.open_stack().ingest(**arguments)
    options.show(as_json, asdict(report), describe_ingest(report))


def describe_ingest(report: IngestReport) -> str:
    content = f"{report.products:,} products and {report.queries:,} queries from {report.source}"
    content = content.replace(" and 0 queries", "") + (
        f", without {report.skipped:,} bad rows" if report.skipped else ""
    )
    if report.unchanged:
        return f"'{report.index}' already holds these {content}; nothing was changed."
    removed = f"{report.removed:,} removed, " if report.removed else ""
    return f"'{report.index}' now holds {content} ({removed}{report.embedded:,} embedded, {report.seconds:.1f} s)."
