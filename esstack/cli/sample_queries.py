from dataclasses import asdict, astuple
from pathlib import Path

import click

from esstack.cli import options


@options.command("sample-queries")
@click.argument("log", type=options.existing_file)
@click.option("--out", type=options.new_file, required=True, help="The CSV file to write.")
@click.option(
    "--sample", type=click.IntRange(1), default=200, show_default=True, metavar="N", help="Queries to draw."
)
@options.seed_option
@options.column_option("query, traffic")
@options.dialect_options
@options.config_option
@options.json_option
def sample_queries(
    as_json: bool, log: Path, out: Path, sample: int, seed: int, columns: dict[str, str]
) -> None:
    """Draw queries to judge from a search log, by how often they are searched.

    LOG has one search a line, or is a table with a query column and perhaps a count.

    \b
    esstack sample-queries searches.csv --sample 200 --out queries.csv
    """
    from esstack.core.outputs import require_new
    from esstack.data.query_log import sample_log
    from esstack.data.tables.table import Dialect
    from esstack.data.tables.writing import write_csv

    require_new(out)
    queries = sample_log(log, sample, seed, Dialect.of(options.load_settings()), columns)
    write_csv(out, ["query", "traffic", "query_weight"], map(astuple, queries))
    options.show(
        as_json, {"queries": list(map(asdict, queries))}, f"Wrote {len(queries):,} queries to {out}."
    )
