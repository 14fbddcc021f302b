"""Options that several commands share, so that each has one name everywhere."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from esstack.api import Stack
    from esstack.settings import Settings

Decorator = Callable[[Any], Any]
SETTINGS = "esstack.settings"


def combined(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def setting(flag: str, help: str, **options: Any) -> Decorator:
    """A flag that goes to the settings rather than to the command's function."""

    def remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        if value is not None:
            context.meta.setdefault(SETTINGS, {})[parameter.name] = value

    return click.option(flag, help=help, callback=remember, expose_value=False, **options)


def _remember_pairs(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> None:
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as NAME=VALUE, such as rerank_depth=50.")
        value: Any = text
        if text.startswith(("{", "[")):
            with contextlib.suppress(ValueError):
                value = json.loads(text)
        context.meta.setdefault(SETTINGS, {})[name.strip().replace("-", "_")] = value


def given_settings() -> dict[str, Any]:
    return dict(click.get_current_context().meta.get(SETTINGS, {}))


def load_settings() -> Settings:
    from esstack.settings import Settings

    return Settings.load(**given_settings())


def open_stack() -> Stack:
    from esstack.api import Stack

    return Stack(**given_settings())


def show(as_json: bool, data: Any, text: str) -> None:
    click.echo(json.dumps(data, indent=2, ensure_ascii=False, default=str) if as_json else text)


def printable(text: str) -> str:
    """A catalogue's text must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else " " for character in text)


config_option = setting(
    "--config", "Settings file.  [default: esstack.toml]", type=click.Path(path_type=Path)
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
index_option = click.option("--index", required=True, metavar="NAME", help="The index's name.")
preset_option = setting(
    "--preset", "Use the reference stack's models and settings.", type=click.Choice(["reference"])
)
common_options = combined(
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
llm_options = combined(
    setting(
        "--llm",
        "Add the LLM stage: ollama:MODEL, anthropic:MODEL, openai:MODEL or local:HUB_ID.",
        metavar="SPEC",
    ),
    setting("--llm-method", "How the LLM is asked: listwise.", metavar="METHOD"),
)
ranking_options = combined(
    setting("--fusion", "How BM25 and kNN are fused.  [default: rrf]", type=click.Choice(["rrf", "linear"])),
    setting("--reranker", "Cross-encoder, by name or folder, or `none`.", metavar="MODEL"),
    setting("--rerank-depth", "Products that the cross-encoder reads.", type=int),
    setting("--rerank-tokens", "Tokens of each query and product pair.", type=int),
    setting("--blend", "The cross-encoder's share of the final score, 0 to 1.", type=float),
    llm_options,
    preset_option,
)
sample_options = combined(
    click.option("--sample", type=click.IntRange(1), metavar="N", help="Use only N judged queries."),
    click.option("--seed", default=42, show_default=True, help="Seed of the sample."),
)
scoring_options = combined(
    click.option(
        "--gains", help="linear (the grades themselves), official (ESCI's), exponential, or as 7/3/1/0."
    ),
    click.option(
        "--relevant-from",
        type=float,
        metavar="GRADE",
        help="Lowest grade that is relevant to MRR and recall.",
    ),
    click.option(
        "--metric", "metrics", multiple=True, help="A further measure, such as map or p@5; may be repeated."
    ),
)
