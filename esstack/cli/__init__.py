"""The command line: parse, call the library, print. Commands import the library only when they run."""

import click

from esstack.cli.ask import ask
from esstack.cli.compare import compare
from esstack.cli.demo import demo
from esstack.cli.doctor import doctor
from esstack.cli.evaluate import evaluate, score
from esstack.cli.group import Group
from esstack.cli.indices import copy, delete, drop, indices, rollback, update, upgrade
from esstack.cli.ingest import ingest
from esstack.cli.judge import judge
from esstack.cli.kibana import kibana
from esstack.cli.options import config_option
from esstack.cli.sample_queries import sample_queries
from esstack.cli.search import search
from esstack.cli.serve import export, serve
from esstack.cli.server import server
from esstack.cli.suggest import suggest
from esstack.cli.train import review_clicks, train
from esstack.cli.tune import sweep, tune


@click.group(
    cls=Group,
    commands=[
        demo,
        ingest,
        search,
        suggest,
        ask,
        evaluate,
        compare,
        score,
        judge,
        tune,
        train,
        review_clicks,
        sweep,
        serve,
        export,
        kibana,
        sample_queries,
        update,
        delete,
        copy,
        indices,
        upgrade,
        rollback,
        drop,
        server,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="esstack")
@config_option
def main() -> None:
    """Rank products with Elasticsearch, and see what each stage earns and costs.

    Start with `esstack demo`. Without ESSTACK_URL, commands run a local server of their own.
    """
