"""A person's label survives whatever else writes to its file, and wins."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from esstack import EsstackError
from esstack.data.ubi import read_searches
from tests.support.disk import full_beyond
from tests.support.llm_servers import KEY, MockOllama, Says
from tests.support.service import serving


@pytest.fixture(scope="module")
def quick(stack_with):
    return stack_with(reranker="none")


@pytest.fixture
def page(quick, demo, tmp_path):
    with serving(quick, demo, tmp_path) as client:
        yield client


def give(page, query, id, grade, status=204, **more):
    reply = page.post("/grades", json={"query": query, "id": id, "grade": grade, **more})
    assert reply.status_code == status, reply.text


def shown(page, query):
    return page.get("/stages", params={"q": query}).json()["grades"]


def only_query(stack, index, *files):
    (query,) = stack.judgments(index, files, alone=True).queries
    return query


def edit(path, product, **cells):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | cells if row["product_id"] == product else row for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)


def test_two_services_share_one_file(quick, demo, page, tmp_path):
    ids = [f"P{number:03}" for number in range(1, 21)]
    with serving(quick, demo, tmp_path) as other, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda client, id: give(client, "teapot", id, 3), [page, other] * 10, ids))
        assert shown(page, "teapot") == shown(other, "teapot") == dict.fromkeys(ids, 3)
    assert only_query(quick, demo, tmp_path / "grades.csv").grades == dict.fromkeys(ids, 3)


def test_an_edit_by_hand_while_serving(quick, demo, page, tmp_path):
    give(page, "teapot", "P001", 3)
    edit(tmp_path / "grades.csv", "P001", grade="1", Why="a cosy, not a pot")
    give(page, "teapot", "P002", 0)
    assert only_query(quick, demo, tmp_path / "grades.csv").grades == {"P001": 1, "P002": 0}
    assert shown(page, "teapot") == {"P001": 1, "P002": 0}
    assert "a cosy, not a pot" in (tmp_path / "grades.csv").read_text()


def test_a_grade_that_could_not_be_saved_is_not_kept(quick, demo, page, tmp_path):
    with full_beyond(10):
        give(page, "teapot", "P001", 3, status=503)
    assert shown(page, "teapot") == {}
    give(page, "teapot", "P002", 2)
    assert only_query(quick, demo, tmp_path / "grades.csv").grades == {"P002": 2}


def test_a_search_is_graded_as_it_was_typed_and_filtered(quick, demo, page, tmp_path):
    stages = page.get("/stages", params={"q": "Chair", "filter": "price < 60"}).json()["stages"]
    for id in stages[-1]["ids"][:10]:
        give(page, "Chair", id, 3, filters=["price < 60"])
    results = quick.evaluate(index=demo, judgments=tmp_path / "grades.csv")
    assert [(query.text, query.filters) for query in results.judgments.queries] == [("Chair", ("price<60",))]
    assert results.stages[-1].metrics["ndcg@10"] == 1
    assert shown(page, "Chair") == {}


def test_a_grade_on_the_page_corrects_a_file_that_spells_the_query_otherwise(quick, demo, page, tmp_path):
    (tmp_path / "mine.csv").write_text("query_id,query,id,grade\n7,Red Teapot,P001,3\n")
    give(page, "red teapot", "P001", 0)
    assert only_query(quick, demo, tmp_path / "mine.csv", tmp_path / "grades.csv").grades == {"P001": 0}


def test_a_file_with_only_its_header_is_served(quick, demo, tmp_path):
    (tmp_path / "grades.csv").write_text("query,product_id,grade\n")
    with serving(quick, demo, tmp_path) as page:
        give(page, "teapot", "P001", 3)
        assert shown(page, "teapot") == {"P001": 3}


def test_a_correction_while_the_judge_runs(stack_with, demo, name, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", KEY)
    out, model = tmp_path / "labels.csv", MockOllama()
    model.model = name
    stack = stack_with(reranker="none", llm_url=model.url, llm_concurrency=1)
    job = {"index": demo, "out": out, "llm": f"ollama:{name}", "queries": ["teapot"], "repeats": 1}
    model.will(Says('"Exact"'))
    stack.judge(**job, limit=1)
    (first,) = only_query(stack, demo, out).grades

    def correct_it(chat):
        edit(out, first, grade="Irrelevant")
        return Says('"Exact"')

    model.will(correct_it)
    stack.judge(**job, limit=2)
    model.close()
    query = only_query(stack, demo, out)
    assert (query.peoples_grades, len(query.by_model)) == ({first: 0}, 2)


@pytest.mark.parametrize("cells", [{"grade": "1"}, {"grade": "1", "labelled_by_model": ""}])
def test_a_correction_outlives_the_next_click_judgments(quick, demo, tmp_path, cells):
    log, labels = tmp_path / "log.csv", tmp_path / "click-judgments.csv"

    def judge_by(**clicks):
        rows = "".join(f"sofa,{id},1,100,{count}\n" for id, count in clicks.items())
        log.write_text(f"query,id,rank,impressions,clicks\n{rows}")
        quick.clicks(log, index=demo, out=tmp_path, assume_bias=1)

    judge_by(P001=30, P002=30, P003=30)
    edit(labels, "P001", **cells)
    judge_by(P001=30, P002=20)
    query = only_query(quick, demo, labels)
    assert (query.grades, list(query.by_model)) == ({"P001": 1, "P002": 2}, ["P002"])
    assert labels.stat().st_mode & 0o777 == 0o600


def test_pairs_that_a_labeller_added_a_column_to_still_add_to_the_stored_judgments(quick, demo, tmp_path):
    stored = quick.judgments(demo).queries
    pairs = tmp_path / "to-label.csv"
    pairs.write_text(
        f"query_id,query,product_id,title,grade,notes\n{stored[0].id},{stored[0].text},P300,x,2,ok\n"
    )
    queries = quick.judgments(demo, pairs).queries
    assert (len(queries), queries[0].grades) == (len(stored), stored[0].grades | {"P300": 2})


def test_evaluate_and_judge_read_a_list_of_queries_alike(cli, demo, tmp_path):
    (tmp_path / "queries.txt").write_text("red mug\nred sofa\n")
    (tmp_path / "labels.csv").write_text("query_id,id,grade\nred,P001,1\n")
    flags = "--judgments", tmp_path / "labels.csv", "--queries", tmp_path / "queries.txt"
    assert (
        "an id but no text"
        in cli("evaluate", "--index", demo, "--out", tmp_path / "o", *flags, status=1).stderr
    )


def test_a_torn_line_of_the_click_log_costs_only_itself(cli, stack_with, demo, tmp_path):
    log = tmp_path / "clicks.jsonl"
    with serving(stack_with(reranker="none", click_log=log), demo, tmp_path) as client:
        client.get("/search", params={"q": "mug"})
        with full_beyond(log.stat().st_size + 200):
            assert client.get("/search", params={"q": "水" * 100}).status_code == 200
        client.get("/search", params={"q": "sofa"})
    assert [search.text for search in read_searches(log)] == ["mug", "sofa"]


def test_the_click_log_is_not_added_to_another_file(stack_with, demo, tmp_path):
    (tmp_path / "products.jsonl").write_text(json.dumps({"id": "a", "title": "Mug"}))
    with pytest.raises(EsstackError, match="is not a click log"):
        stack_with(click_log=tmp_path / "products.jsonl").service(index=demo)


def test_pairs_to_label_are_not_scored_without_the_judgments_that_they_add_to(cli, demo, tmp_path):
    labels, out = tmp_path / "labels.csv", tmp_path / "out"
    labels.write_text("query,id,grade\nbrass lamp,P001,1\n")
    cli("evaluate", "--index", demo, "--judgments", labels, "--out", out)
    (out / "to-label.csv").write_text(
        "query_id,query,product_id,title,grade\nbrass lamp,brass lamp,P002,,1\n"
    )
    pairs = "--judgments", out / "to-label.csv", "--out", out
    assert "labels.csv" in cli("evaluate", "--index", demo, *pairs, status=2).stderr
    assert cli.json("evaluate", "--index", demo, "--judgments", labels, *pairs)["protocol"]["labels"] == 2
