"""Stores one of everything in the working folder, and notes in notes.json what it reads back.

Usage: store_with_0_2_0.py SAMPLE_INDEX SHOP_INDEX [reranker]. The last word adds a reranker to such a folder.

This runs on version 0.2.0, with that version's own tests/support. It must not follow changes to today's code.
"""

import csv
import json
import random
import sys
from dataclasses import asdict
from pathlib import Path

from esstack.tuning.settings_file import write_settings

import esstack
from esstack import Stack
from tests.support import shoppers
from tests.support.llm_servers import obliging_ollama
from tests.support.service import found, search, serving

SAMPLE, SHOP = sys.argv[1:3]
LAST_WEEK = """Ref;Name;Brand;Categories;Price;Added;Organic;Tags
001;Café mug;Émile;Kitchen, Sale;9,50;31.01.2025;yes;gift, red
002;Steel kettle;Brio;Kitchen;139;01.02.2025;no;
"""
THIS_WEEK = LAST_WEEK.replace("139", "129") + "003;Tea towel;;;4,25;;;gift\n"
SETTINGS = """reranker = "none"
depth = 30
synonyms = "synonyms.txt"
field_weights = {all = 1, title = 2}
rules = [{action = "pin", query = "sofa", ids = ["P002"]}, {action = "block", ids = ["P004"]}]
"""

full = Stack()


def stack_with(config=None, **settings):
    stack = Stack(config, **settings)
    stack.models = full.models
    return stack


quick = stack_with(reranker="none", understand=[], depth=20)


def products(index):
    return {product.id: asdict(product) for product in full.pipeline(index).index.products()}


def labels(source=None):
    return [asdict(query) for query in full.judgments(SAMPLE, source).queries]


def edit_rows(path, changes):
    """As a person would: `changes` has the cells to overwrite, for each of the first rows."""
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row, change in zip(rows, changes, strict=False):
        row.update(change)
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def store_indices():
    full.ingest("sample", index=SAMPLE)
    Path("shop.csv").write_text(LAST_WEEK, "utf-8")
    full.ingest("shop.csv", index=SHOP, columns={"id": "Ref"})
    previous = products(SHOP)
    Path("shop.csv").write_text(THIS_WEEK, "utf-8")
    full.ingest("shop.csv", index=SHOP)
    Path("stock.csv").write_text("Ref,Stock\n001,7\n")
    full.update("stock.csv", index=SHOP)
    return {"sample": products(SAMPLE), "shop": products(SHOP), "previous": previous}


def store_results():
    Path("synonyms.txt").write_text("zzyzx => kettle\n")
    stack_with(reranker="none", dense_weight=0, synonyms="synonyms.txt").evaluate(index=SAMPLE, out="before")
    stack_with(rerank_depth=10).evaluate(index=SAMPLE, out="after")
    esstack.compare("before", "after", export="after/to-label.csv")
    edit_rows("after/to-label.csv", [{"grade": "Exact"}, {"grade": "Irrelevant"}])
    pairs = [("before", "after"), ("after", "before"), ("after/runs/bm25.trec", "after")]
    return [{"sides": sides, **esstack.compare(*sides, export="unused.csv").to_json()} for sides in pairs]


def store_model_labels():
    with obliging_ollama() as llm:
        judge = stack_with(reranker="none", llm_url=llm.url, llm_cache=False)
        queries = ["Steel Kettle", "=red mug"]
        judge.judge(index=SAMPLE, out="model-labels.csv", llm="ollama:qwen3:4b", queries=queries, top=3)
    edit_rows("model-labels.csv", [{"grade": "Complement", "labelled_by_model": ""}])


def store_grades_and_clicks():
    logging = stack_with(reranker="none", understand=[], depth=20, click_log="clicks.jsonl", swap_rate=0.3)
    with serving(logging, SAMPLE, Path.cwd()) as client:
        for query, id, grade in [("sofa", "P004", 1), ("Café, mug", "P001", 3), ("-5 jacket", "P002", 0)]:
            client.post("/grades", json={"query": query, "id": id, "grade": grade}).raise_for_status()
        for number in range(30):
            query, filters = [("sofa", []), ("kettle", ["price>1"])][number % 2]
            reply, position = search(client, query, filter=filters, client_id=f"s{number}"), 1 + number % 3
            about = {"object": {"object_id": found(reply)[position - 1]}, "position": {"ordinal": position}}
            event = {"action_name": "click", "query_id": reply["query_id"], "event_attributes": about}
            client.post("/events", json=event).raise_for_status()
    quick.clicks("clicks.jsonl", index=SAMPLE, out="clicks", assume_bias=1)


def store_tuned_settings():
    Path("mine.toml").write_text(SETTINGS)
    stack_with("mine.toml").tune(index=SAMPLE, out="tuned", sample=10)


def store_models():
    judged, draw = full.judgments(SAMPLE), random.Random(0)
    pages = {q.text: [hit.id for hit in quick.search(q.text, index=SAMPLE)] for q in judged.queries[:10]}
    liking = {text: {id: draw.random() for id in page} for text, page in pages.items()}
    shoppers.write_table(Path("impressions.csv"), shoppers.searches([pages], liking, 600, 0))
    interests = [[(id, text) for id in page[:5]] for text, page in pages.items()]
    shoppers.write_visits(Path("visits.csv"), interests, 200, 0)
    reranking = stack_with(understand=[], depth=20, rerank_depth=5)
    train("ltr", quick, "ltr", folds=1, sample=20)
    train("pre_ranker", reranking, "ltr", folds=1, sample=20, pre_rank=True, candidates=30)
    train("clicks", quick, "clicks", log="impressions.csv", assume_bias=1)
    train("personal", quick, "personal", log="visits.csv")


def store_reranker():
    from esstack.training.neural.distill import ENGLISH_STUDENT

    stack = stack_with(reranker=ENGLISH_STUDENT, runtime="torch", understand=[], rerank_depth=5)
    train("reranker", stack, "reranker", folds=1, steps=2, sample=12)


def train(name, stack, kind, **options):
    """The settings file switches the model on, as it does for a winner: so little data seldom makes one."""
    trained = stack.train(kind, index=SAMPLE, out=f"trained/{name}", **options)
    write_settings(Path("trained", name), stack.settings, trained.changes)


def store_everything():
    notes = {"products": store_indices(), "comparisons": store_results()}
    store_model_labels()
    store_grades_and_clicks()
    store_tuned_settings()
    store_models()
    files = ["grades.csv", "model-labels.csv", "after/to-label.csv", "clicks/click-judgments.csv"]
    notes["labels"] = {"stored": labels(), **{file: labels(file) for file in files}}
    Path("notes.json").write_text(json.dumps(notes))


if __name__ == "__main__":
    assert Path(esstack.__file__).is_relative_to(Path.cwd().parent), "Today's code was imported."
    (store_reranker if sys.argv[3:] == ["reranker"] else store_everything)()
