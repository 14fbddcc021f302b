from pathlib import Path
from typing import Any

import click

from esstack.cli import options


@options.command()
@click.argument("a")
@click.argument("b", required=False)
@click.option(
    "--judgments",
    type=options.existing_file,
    multiple=True,
    help="Labels to add to the folders' own. For bare runs, the first file is the base and later ones add to it.",
)
@click.option("--stage", help="The stage to compare.  [default: each folder's last]")
@click.option("--metric", default="ndcg@10", show_default=True, help="The measure to compare.")
@options.gain_options
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit with 1 if B loses overall or by traffic, stops finding a query, or breaks a budget.",
)
@click.option("--max-latency-ms", type=click.FloatRange(0), help="Budget for B's p95, for the whole query.")
@click.option(
    "--max-fallback-rate", type=click.FloatRange(0, 1), help="Budget for B's fallbacks, from 0 to 1."
)
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the unjudged pairs to label, most decisive first.  [default: B/to-label.csv, when they matter]",
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@options.json_option
def compare(as_json: bool, markdown: bool, fail_on_regression: bool, **arguments: Any) -> None:
    """Say whether B is better than A, worse, or undecided.

    A and B are results folders or TREC runs. A alone is the click log of a service that interleaves two pipelines.

    \b
    esstack compare main branch --fail-on-regression --markdown
    esstack compare results/runs/bm25.trec results
    esstack compare old.trec new.trec --judgments qrels.txt
    """
    from esstack.evaluation.compare import compare as compare_runs
    from esstack.evaluation.interleaving import read_preference
    from esstack.evaluation.report.formatting import comparison_text

    if arguments["b"] is None:
        if Path(arguments["a"]).is_dir():
            raise click.UsageError("Give two results folders or runs, or one click log.")
        if arguments["max_latency_ms"] is not None or arguments["max_fallback_rate"] is not None:
            raise click.UsageError("A click log has no latency or fallbacks to hold to a budget.")
        preference = read_preference(Path(arguments["a"]))
        facts, text = preference.to_json(), str(preference)
    else:
        facts = compare_runs(**arguments).to_json()
        text = comparison_text(facts, gate=fail_on_regression, markdown=markdown)
    options.show(as_json, facts, text)
    if fail_on_regression and facts["regressed"]:
        raise click.exceptions.Exit(1)
