"""Runs the commands that the docs show, page by page, on the bundled sample in the files that they name."""

import csv
import random
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from esstack.cli import main
from tests.support.llm_servers import obliging_ollama
from tests.support.service import found, search, serving

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
# These need a download, a service, minutes of training or a terminal of their own, and have their own tests.
ONLY_PARSED = re.compile(
    r"^(serve|server|kibana|sweep ann|train (encoder|reranker|distill|adapt))\b"
    r"|--pairs|--calibrate|ingest .*trained/"  # These need a person's work, or a model that won.
    r"|SOURCE|--ray|local:|openai:|\b(esci|esci_pairs|pairs|wands|scifact|generated-\d+)(?= |$)"
)
QUERIES, SEARCHES = 12, 500


def examples(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = [
        shlex.split(line, comments=True)
        for block in blocks
        for line in block.replace("\\\n", "").splitlines()
    ]
    return [words[words.index("esstack") + 1 :] for words in lines if "esstack" in words]


def parse(arguments):
    command, context = main, click.Context(main, **main.context_settings)
    while isinstance(command, click.Group):
        context = click.Context(command, context)
        command, arguments = command.commands[arguments[0]], arguments[1:]
    context = click.Context(command, context)
    _, left_over, _ = command.make_parser(context).parse_args(list(arguments))
    assert not left_over


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def shop_in(client, queries):
    """Each shopper searches for two things, and clicks a good product now and then."""
    draw = random.Random(0)
    for number in range(SEARCHES):
        query, shopper = draw.choice(queries), f"shopper-{number // 2}"
        reply = search(client, query.text, client_id=shopper)
        for position, id in enumerate(found(reply), 1):
            if draw.random() < (0.5 + 0.15 * query.grades.get(id, 0)) / position**0.3:
                client.service.log.event("click", reply["query_id"], shopper, id, position)


@pytest.fixture(scope="module")
def files(stack, stack_with, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    products = [
        {"sku": p.id, "name": p.title, "brand": p.brand, "description": p.description, **p.attributes}
        for p in stack.pipeline(demo).index.products()
    ]
    queries = stack.judgments(demo).queries[:QUERIES]
    labels = [{"query": q.text, "sku": id, "grade": grade} for q in queries for id, grade in q.grades.items()]
    write_table(folder / "products.csv", products)
    write_table(folder / "labels.csv", labels)
    write_table(folder / "searches.csv", [{"query": query.text, "count": 5} for query in queries])
    template = re.search(r"```json\n(.*?)```", (CHECKOUT / "docs" / "own-data.md").read_text(), re.DOTALL)
    (folder / "query.json").write_text(template[1])
    with serving(
        stack_with(click_log=folder / "clicks.jsonl", swap_rate=1, reranker="none"), demo, folder
    ) as client:
        shop_in(client, queries)
    stack.ingest(folder / "products.csv", index="shop")
    lines = [line for product in products for line in ({"index": {"_id": product["sku"]}}, product)]
    stack.client.bulk(index="products", operations=lines, refresh=True)
    stack.evaluate(index="shop", judgments=folder / "labels.csv", out=folder / "results")
    for name in ("main", "branch"):
        shutil.copytree(folder / "results", folder / name)
    for old, new in {
        "runs/bm25.trec": "old.trec",
        "runs/hybrid.trec": "new.trec",
        "qrels.txt": "qrels.txt",
    }.items():
        shutil.copy(folder / "results" / old, folder / new)
    yield folder
    stack.drop(index="shop")
    stack.client.indices.delete(index="products")


@pytest.fixture
def ollama(monkeypatch):
    with obliging_ollama() as mock:
        monkeypatch.setenv("OLLAMA_HOST", mock.url)
        yield


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, files, ollama, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("ESSTACK_QUERIES_PER_SECOND", "1000")
    for arguments in examples(page):
        parse(arguments)
        if not ONLY_PARSED.search(" ".join(arguments)):
            cli(*arguments)
