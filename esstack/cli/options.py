"""Options that several commands share, so that each has one name everywhere."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from esstack.core.settings import Settings
    from esstack.stack import Stack

Decorator = Callable[[Any], Any]
SETTINGS = "settings"


class Command(click.Command):
    """Its help lists its own options first, and then the shared ones under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                sections.setdefault(_headings.get(parameter, "Options"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


command = partial(click.command, cls=Command)
_headings: dict[click.Parameter, str] = {}


def section(heading: str, *decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        before = len(vars(function).get("__click_params__", ()))
        for parameter in combined(*decorators)(function).__click_params__[before:]:
            _headings.setdefault(parameter, heading)
        return function

    return apply


def combined(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def setting(flag: str, help: str, *name: str, **options: Any) -> Decorator:
    """A flag that goes to the settings, under its own name or `name`, rather than to the command's function."""

    def remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        if value is not None:
            context.meta.setdefault(SETTINGS, {})[parameter.name] = value

    return click.option(flag, *name, help=help, callback=remember, expose_value=False, **options)


def _remember_pairs(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> None:
    for name, text in _split_pairs(context, parameter, pairs).items():
        value: Any = text
        if text.startswith(("{", "[")):
            with contextlib.suppress(ValueError):
                value = json.loads(text)
        context.meta.setdefault(SETTINGS, {})[name.replace("-", "_")] = value


def given_settings() -> dict[str, Any]:
    return dict(click.get_current_context().meta.get(SETTINGS, {}))


def load_settings() -> Settings:
    from esstack.core.settings import Settings

    return Settings.load(**given_settings())


def open_stack() -> Stack:
    from esstack.stack import Stack

    return Stack(**given_settings())


def judged(stack: Stack, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with those of `judgment_options` read into one set of judgments."""
    judgments = stack.judgments(
        arguments["index"], arguments["judgments"], queries=arguments["queries"], columns=arguments["columns"]
    )
    return without(arguments, ("queries", "columns")) | {"judgments": judgments}


def without(arguments: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Without those that have no value, so that the library's defaults hold."""
    return {name: value for name, value in arguments.items() if value is not None}


def on_command_line(names: Iterable[str]) -> list[str]:
    source = click.get_current_context().get_parameter_source
    return [name for name in names if source(name) == ParameterSource.COMMANDLINE]


def show(as_json: bool, data: Any, text: str) -> None:
    click.echo(json.dumps(data, indent=2, ensure_ascii=False, default=str) if as_json else text)


def report(as_json: bool, result: Any) -> None:
    show(as_json, result.to_json(), str(result))


def _split_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as NAME=VALUE.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}


def column_option(roles: str) -> Decorator:
    help = f"The header of a column that has no usual name; may be repeated. Roles: {roles}."
    return click.option(
        "--column", "columns", multiple=True, metavar="ROLE=HEADER", callback=_split_pairs, help=help
    )


def out_option(default: str) -> Decorator:
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option(
        "--out", type=folder, default=default, show_default=True, help="Folder for the results."
    )


def judgments_option(help: str) -> Decorator:
    return click.option("--judgments", type=existing_file, multiple=True, help=help)


existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
new_file = click.Path(dir_okay=False, path_type=Path)
locale_option = click.option(
    "--locale", default="", help="Which of the index's locales to search.  [default: its first]"
)
seed_option = click.option("--seed", default=42, show_default=True, help="Seed of the sample.")
encoder_option = setting("--encoder", "Embedding model, by name or folder.", metavar="MODEL")
query_log_option = setting(
    "--query-log", "A search log whose popular queries are suggested first.", type=new_file
)
filter_option = click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="FILTER",
    help="Such as 'price<500' or brand=Sony; may be repeated.",
)
parameter_option = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_split_pairs,
    help="A value for the template.",
)
dialect_options = section(
    "If a file is misread",
    setting("--encoding", "The file's text encoding, such as cp1250.", metavar="NAME"),
    setting("--decimal", "The decimal mark, if the file cannot tell.", type=click.Choice([".", ","])),
    setting("--dates", "The order in dates, if the file cannot tell.", type=click.Choice(["dmy", "mdy"])),
    setting("--quotes/--no-quotes", "Whether quotes enclose values, or are just text.", default=None),
    setting("--sheet", "The sheet of a workbook.", metavar="NAME"),
)
catalogue_file_options = combined(
    column_option("id, title, description, brand, category, color, bullets, price, stock, image"),
    click.option("--skip-bad-rows", is_flag=True, help="List and leave out rows that cannot be loaded."),
    dialect_options,
)
external_text_options = combined(
    setting(
        "--id-field", "In an index that esstack did not make: the id field.  [default: _id]", metavar="FIELD"
    ),
    setting("--text-fields", "Its text fields, title first, as in name^2,description.", metavar="FIELDS"),
)
external_options = section(
    "An index or query of your own",
    external_text_options,
    setting("--vector-field", "Its dense_vector field, whose model --encoder names.", metavar="FIELD"),
    encoder_option,
    setting(
        "--template", "Your query as a JSON template, to retrieve with in place of BM25.", type=existing_file
    ),
    setting("--baseline", "Your query as a JSON template, only to compare with.", type=existing_file),
)
judgment_options = combined(
    judgments_option(
        "A table of query, id and grade, TREC qrels or a Quepid export; may be repeated.  [default: stored]"
    ),
    click.option(
        "--queries",
        type=existing_file,
        help="TREC topics, or a table of the queries' text, filters, tags or traffic.",
    ),
    column_option("query, query_id, id, grade, filters, locale, tags, traffic"),
    dialect_options,
)
config_option = setting(
    "--config", "Settings file.  [default: esstack.toml]", type=click.Path(path_type=Path)
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
index_option = click.option("--index", required=True, metavar="NAME", help="The index's name.")
preset_option = section(
    "Ranking",
    setting("--preset", "Use the reference stack's models and settings.", type=click.Choice(["reference"])),
)
common_options = section(
    "Settings and output",
    setting("--url", "Elasticsearch URL.  [default: the local server]", metavar="URL"),
    config_option,
    click.option(
        "--set",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_remember_pairs,
        expose_value=False,
        help="Any setting; may be repeated.",
    ),
    json_option,
)
llm_options = section(
    "LLM",
    setting(
        "--llm",
        "Add the LLM stage: ollama:MODEL, anthropic:MODEL, openai:MODEL or local:HUB_ID.",
        metavar="SPEC",
    ),
    setting("--llm-rewrite", "Let the LLM rewrite queries: query2doc, rag_fusion, split.", metavar="NAMES"),
    setting("--llm-rerank/--no-llm-rerank", "Whether the LLM reranks too.", default=None),
    setting("--llm-method", "graded, reasoned or listwise.  [default: graded]", metavar="METHOD"),
    setting("--llm-budget", "Stop once the LLMs have spent this much, at `llm_prices`.", type=float),
)
stage_options = section(
    "Ranking",
    setting("--fusion", "How BM25 and kNN are fused.  [default: rrf]", type=click.Choice(["rrf", "linear"])),
    setting("--reranker", "Cross-encoder, by name or folder, or `none`.", metavar="MODEL"),
    setting("--rerank-depth", "Products that the cross-encoder reads.", type=int),
    setting("--rerank-tokens", "Tokens of each query and product pair.", type=int),
    setting("--blend", "The cross-encoder's share of the final score, 0 to 1.", type=float),
    setting("--lift", "Fields that settle near ties, as in popularity,rating^2,-price.", metavar="FIELDS"),
)
understanding_options = section(
    "Query understanding",
    setting("--understand", "Rewriters to run, as in spelling,codes,names, or `none`.", metavar="NAMES"),
    setting("--synonyms", "Synonyms and abbreviations, in Solr's format.", type=existing_file),
)
ranking_options = combined(understanding_options, stage_options, llm_options, preset_option, external_options)
sample_options = section(
    "Sample",
    click.option("--sample", type=click.IntRange(1), metavar="N", help="Use only N judged queries."),
    seed_option,
)
gain_options = section(
    "Scoring",
    click.option(
        "--gains", help="linear (the grades themselves), official (ESCI's), exponential, or as 7/3/1/0."
    ),
    click.option(
        "--relevant-from",
        type=float,
        metavar="GRADE",
        help="Lowest grade that is relevant to MRR and recall.",
    ),
)
judged_options = combined(judgment_options, gain_options, sample_options)
scoring_options = section(
    "Scoring",
    gain_options,
    click.option(
        "--metric", "metrics", multiple=True, help="A further measure, such as map or p@5; may be repeated."
    ),
)
