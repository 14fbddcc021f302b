from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from esstack.cli import options


@options.command()
@click.option("--index", metavar="NAME", help="The index's name.")
@options.out_option("results")
@options.judgment_options
@options.filter_option
@click.option(
    "--candidates",
    type=click.Choice(["retrieved", "judged"]),
    default="retrieved",
    show_default=True,
    help="Search the whole index, or rank each query's judged list (ESCI's task 1).",
)
@options.scoring_options
@options.sample_options
@click.option(
    "--repeats",
    type=click.IntRange(1, 20),
    default=1,
    help="Run so many times, uncached, and show the spread.",
)
@click.option(
    "--rerun",
    type=click.Path(exists=True, file_okay=False),
    help="Repeat the run in this results folder, from its record.",
)
@options.ranking_options
@options.common_options
def evaluate(as_json: bool, out: Path, rerun: str | None, **arguments: Any) -> None:
    """Score and time every stage on judged queries.

    Writes metrics.json, runs/STAGE.trec, comparison.png and report.html.

    \b
    esstack evaluate --index esci --out results
    esstack evaluate --index products --judgments labels.csv --template query.json
    esstack evaluate --index esci --llm ollama:llama3.2:3b --sample 30
    """
    stack = options.open_stack()
    if not (rerun or arguments["index"]):
        raise click.UsageError("Missing option '--index'.")
    if rerun and (others := options.on_command_line(arguments)):
        raise click.UsageError(f"--rerun takes everything from the record; leave out: {', '.join(others)}.")
    results = (
        stack.rerun(rerun, out=out) if rerun else stack.evaluate(out=out, **options.judged(stack, arguments))
    )
    show_results(results, out, as_json)


def show_results(results: Any, out: Path, as_json: bool) -> None:
    from esstack.evaluation.results_folder import REPORT_FILE

    options.show(as_json, results.summary(), f"{results}\n\nReport: {out.absolute() / REPORT_FILE}")


@options.command()
@click.argument("qrels", type=options.existing_file)
@click.argument("run", type=options.existing_file)
@options.scoring_options
@options.json_option
def score(as_json: bool, **arguments: Any) -> None:
    """Score any TREC run, as `trec_eval -c` does.

    \b
    esstack score results/qrels.txt results/runs/bm25.trec --metric map
    """
    from esstack.evaluation.score import score as score_run

    result = score_run(**arguments)
    options.show(as_json, asdict(result), str(result))
