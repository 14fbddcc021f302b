from pathlib import Path

import click

from esstack.cli import options


@options.command()
@click.argument("results", type=click.Path(path_type=Path), default="results")
@click.option("--index", metavar="NAME", help="Refuse results that are not of this index.")
@options.setting("--kibana-url", "The cluster's Kibana.  [default: http://127.0.0.1:5601]", metavar="URL")
@options.setting("--space", "The id of a Kibana space.  [default: default]", "kibana_space", metavar="ID")
@options.common_options
def kibana(as_json: bool, results: Path, index: str | None) -> None:
    """Show a results folder as a Kibana dashboard, and print its URL.

    RESULTS is what `evaluate --out` wrote, by default `results`. Run again, this replaces what it made.

    \b
    esstack kibana results/main
    esstack kibana results/main --kibana-url https://kibana.example.com --space search
    """
    from esstack.evaluation.kibana.publishing import publish

    facts = publish(results, options.load_settings(), index)
    options.show(as_json, facts, facts["dashboard"])
