from pathlib import Path
from typing import Any

import click

from esstack.cli import options

ONLY_FOR_LABELLING = ("out", "log", "pairs", "blind", "blind_size")


@options.command()
@click.option("--index", metavar="NAME", help="The index's name.")
@click.option(
    "--llm",
    multiple=True,
    metavar="SPEC",
    help="The judge: ollama:MODEL, anthropic:MODEL, openai:MODEL or local:HUB_ID. Repeat it for a jury.",
)
@click.option(
    "--out",
    type=options.new_file,
    default="model-labels.csv",
    show_default=True,
    help="The CSV file to write or go on with.",
)
@click.option(
    "--queries", type=options.existing_file, help="Queries to judge: one a line, a table or TREC topics."
)
@click.option(
    "--log", type=options.existing_file, help="A search log to draw the queries from, by frequency."
)
@click.option("--pairs", type=options.existing_file, help="A to-label.csv from evaluate, compare or tune.")
@options.judgments_option(
    "The labels that you have, whose pairs are skipped; may be repeated.  [default: stored]"
)
@click.option(
    "--calibrate", is_flag=True, help="Write nothing: measure the judge against people's judgments."
)
@click.option("--rubric", type=options.existing_file, help="Your rubric.  [default: built in, on your scale]")
@click.option("--write-rubric", type=options.new_file, help="Only write the built-in rubric there, to edit.")
@click.option(
    "--repeats",
    type=click.IntRange(1, 10),
    default=2,
    show_default=True,
    help="Ask each model so many times, with the labels in another order.",
)
@click.option(
    "--top",
    type=click.IntRange(1, 100),
    default=10,
    show_default=True,
    help="Judge so many hits of each stage.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Judge at most N pairs.  [default: all; 500 to calibrate]",
)
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Use only N queries.  [default: all; 200 of a log]"
)
@options.seed_option
@click.option(
    "--blind", type=options.new_file, help="Also write a sample of the pairs there, for people to label."
)
@click.option(
    "--blind-size", type=click.IntRange(1), default=100, show_default=True, help="Pairs in that sample."
)
@options.filter_option
@options.column_option("query, traffic for a log; query, query_id, id, grade for judgments")
@options.dialect_options
@options.understanding_options
@options.stage_options
@options.preset_option
@options.external_options
@options.common_options
def judge(as_json: bool, calibrate: bool, write_rubric: Path | None, **arguments: Any) -> None:
    """Have a language model label products for queries.

    Labels the unjudged hits at the top of each stage, or the pairs that would settle a comparison. The file
    goes to evaluate, compare and tune as --judgments. Its labels are marked, and people's always count first.

    \b
    esstack judge --index shop --llm ollama:qwen3:8b --queries queries.txt
    esstack judge --index shop --llm ollama:qwen3:8b --log searches.csv --blind check.csv
    esstack judge --index shop --llm ollama:qwen3:8b --pairs results/to-label.csv
    esstack judge --index shop --llm ollama:qwen3:8b --calibrate --judgments check.csv
    """
    stack = options.open_stack()
    if write_rubric:
        path = stack.write_rubric(write_rubric, index=arguments["index"], judgments=arguments["judgments"])
        options.show(as_json, {"rubric": path}, f"Wrote {path}. Edit it, and pass it as --rubric.")
        return
    if not arguments["index"]:
        raise click.UsageError("Missing option '--index'.")
    if calibrate:
        if others := options.on_command_line(ONLY_FOR_LABELLING):
            raise click.UsageError(
                f"--calibrate labels no new pairs; leave out --{others[0].replace('_', '-')}."
            )
        arguments = options.without(arguments, ONLY_FOR_LABELLING)
    options.report(as_json, stack.calibrate(**arguments) if calibrate else stack.judge(**arguments))
