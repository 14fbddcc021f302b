from typing import Any

import click

from esstack.cli import options


def list_option(flag: str, kind: Any, default: str, help: str) -> options.Decorator:
    def split(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        convert = click.types.convert_type(kind)
        return [convert(part.strip(), parameter, context) for part in text.split(",")] if text else None

    return click.option(flag, metavar="A,B,...", callback=split, help=f"{help}  [default: {default}]")


@options.command()
@options.index_option
@options.out_option("tuned")
@click.option("--bm25", is_flag=True, help="Also try BM25's k1 and b, on a scratch copy of the index.")
@options.judged_options
@options.ranking_options
@options.common_options
def tune(as_json: bool, **arguments: Any) -> None:
    """Search for better field weights, fusion, cut-offs, blend and template boosts.

    Reports the gain on queries that the search never saw, and writes OUT/esstack.toml. Your settings are
    kept unless that gain is significant.

    \b
    esstack tune --index shop --judgments labels.csv --out tuned
    esstack evaluate --index shop --judgments labels.csv --config tuned/esstack.toml
    """
    stack = options.open_stack()
    options.report(as_json, stack.tune(**options.judged(stack, arguments)))


@click.group()
def sweep() -> None:
    """Draw quality against cost."""


@sweep.command(cls=options.Command)
@options.index_option
@options.out_option("sweeps/depth")
@list_option("--depths", click.IntRange(1, 1000), "10,20,30,50", "Rerank depths.")
@list_option("--tokens", click.IntRange(16), "3/4, 1 and 2 times the present", "Token budgets.")
@list_option("--models", str, "the present one", "Cross-encoders.")
@click.option(
    "--max-latency-ms",
    type=click.FloatRange(0),
    help="Pick the best setting whose whole query's p95 is within this.",
)
@options.judged_options
@options.ranking_options
@options.common_options
def depth(as_json: bool, **arguments: Any) -> None:
    """Quality against latency, over rerank depth, token budget and model.

    \b
    esstack sweep depth --index shop --max-latency-ms 50
    """
    stack = options.open_stack()
    options.report(as_json, stack.sweep_depth(**options.given(options.judged(stack, arguments))))


@sweep.command(cls=options.Command)
@options.index_option
@options.out_option("sweeps/ann")
@list_option("--types", str, "all that the server has", "Vector index types.")
@list_option(
    "--num-candidates", click.IntRange(1, 10_000), "1, 2, 5, 10 and 40 times --top", "Vectors to visit."
)
@list_option("--oversample", click.FloatRange(1, 10), "3", "Rescoring factors to try, beside none.")
@list_option("--m", click.IntRange(2, 512), "8,32", "Further graph degrees, for --types or else int8_hnsw.")
@click.option(
    "--top",
    type=click.IntRange(1, 1000),
    default=10,
    show_default=True,
    help="Recall is of the true top so many.",
)
@click.option(
    "--limit", type=click.IntRange(1), default=200_000, show_default=True, help="Use at most so many vectors."
)
@options.common_options
def ann(as_json: bool, **arguments: Any) -> None:
    """Recall against exact search, latency, memory and build time, by vector index.

    Builds scratch indices from the index's vectors, one at a time, and deletes them.

    \b
    esstack sweep ann --index shop --types int8_hnsw,bbq_hnsw
    """
    options.report(as_json, options.open_stack().sweep_ann(**options.given(arguments)))
