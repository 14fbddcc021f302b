"""Tables in, tidy rows out."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import esstack
from esstack.core.errors import DataError, UsageError
from esstack.data.trec import write_qrels

ROWS = [
    {"sku": "007", "name": "Red mug <b>$5</b>", "price": 5.0, "stock": 3, "tags": ["gift", "sale"]},
    {"sku": "008", "name": "Steel kettle", "price": None, "stock": None, "tags": None},
]
QRELS = {"q1": {"a": 2, "b": 1, "c": 0}, "q2": {"d": 1}}
RUN = {"q1": {"b": 2.0, "a": 1.0}, "q2": {"x": 3.0, "d": 1.0}}


def frame(nested, *columns):
    return pd.DataFrame(
        [(q, id, value) for q, own in nested.items() for id, value in own.items()], columns=columns
    )


@pytest.mark.parametrize(
    "table",
    [
        list,
        iter,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes().set_index("sku"),
        lambda rows: pa.Table.from_pylist(rows).to_pandas(),
        pl.DataFrame,
        pa.Table.from_pylist,
    ],
)
def test_every_kind_of_table_loads_alike(stack, name, table):
    stack.ingest(table(ROWS), index=name)
    stack.update(table([{"sku": "008", "stock": 9}]), index=name)
    products = {p.id: (p.title, p.attributes) for p in stack.pipeline(name).index.products()}
    assert products == {
        "007": ("Red mug $5", {"price": 5, "stock": 3, "tags": ["gift", "sale"]}),
        "008": ("Steel kettle", {"stock": 9}),
    }
    stack.drop(name)


def test_a_bad_table_is_refused_by_its_row(stack, name):
    with pytest.raises(DataError, match=r"row 1.*repeated from row 0"):
        stack.ingest(pd.DataFrame({"id": [1, 1], "title": ["a", "b"]}), index=name)
    with pytest.raises(UsageError, match="list of dicts"):
        stack.ingest({"id": [1]}, index=name)


@pytest.mark.parametrize(
    ("qrels", "run"),
    [
        (frame(QRELS, "qid", "docno", "label"), frame(RUN, "qid", "docno", "score")),
        (frame(QRELS, "q_id", "doc_id", "score"), pl.from_pandas(frame(RUN, "q_id", "doc_id", "score"))),
        (frame(QRELS, "query_id", "doc_id", "relevance"), {"q1": ["b", "a"], "q2": ["x", "d"]}),
        (QRELS, frame({"q1": {"b": 0, "a": 1}, "q2": {"d": 1, "x": 0}}, "qid", "docno", "rank")),
    ],
)
def test_other_tools_tables_score_as_worked_out_on_paper(qrels, run):
    discount = 1 / np.log2(3)
    expected = ((1 + 2 * discount) / (2 + discount) + discount) / 2
    assert esstack.score(qrels, run)["ndcg@10"] == pytest.approx(expected)


ids = st.sampled_from("abcdef")


@given(
    st.dictionaries(ids, st.integers(1, 3), min_size=1), st.dictionaries(ids, st.integers(0, 2), min_size=1)
)
def test_dicts_score_as_their_trec_files_do_ties_and_all(tmp_path_factory, grades, scores):
    folder = tmp_path_factory.mktemp("trec")
    write_qrels(folder / "qrels", {"q": grades})
    (folder / "run").write_text("".join(f"q Q0 {id} 1 {score} t\n" for id, score in scores.items()))
    assert (
        esstack.score({"q": grades}, {"q": scores}).metrics
        == esstack.score(folder / "qrels", folder / "run").metrics
    )


@pytest.mark.parametrize(
    "run", [{"q1": ["a", "a"]}, {"q1": {"a": float("nan")}}, {"other": ["a"]}, {"q1": [("a", 2.0)]}]
)
def test_a_run_that_makes_no_sense_is_refused(run):
    with pytest.raises(DataError):
        esstack.score(QRELS, run)


def test_one_set_of_judgments_scores_alike_in_every_form(stack, demo):
    queries = stack.judgments(demo, sample=12).queries
    by_id, texts = {q.id: q.grades for q in queries}, {q.id: q.text for q in queries}
    results = stack.evaluate(
        index=demo, judgments=frame({q.text: q.grades for q in queries}, "query", "id", "grade")
    )
    expected = pytest.approx(results.to_df().set_index("stage").loc["cross_encoder", "ndcg@10"])
    per_query = results.to_df(per_query=True)
    assert per_query.groupby("stage")["ndcg@10"].mean()["cross_encoder"] == expected
    assert (
        stack.evaluate(index=demo, judgments={q.text: q.grades for q in queries})
        .stages[-1]
        .metrics["ndcg@10"]
        == expected
    )
    topics = pd.DataFrame(texts.items(), columns=["qid", "query"])
    run = stack.search(topics, index=demo)
    assert esstack.score(by_id, run)["ndcg@10"] == expected == esstack.score(by_id, run.to_df())["ndcg@10"]
    pipelines = {"plain": stack.pipeline(demo, reranker="none"), "default": stack.pipeline(demo)}
    table = (
        esstack.experiment(pipelines, frame(by_id, "qid", "docno", "label"), queries=topics)
        .to_df()
        .set_index("name")
    )
    assert table.loc["default", "ndcg@10"] == expected
    comparison = esstack.compare(
        stack.changed(reranker="none").evaluate(index=demo, judgments=results.judgments), results
    )
    assert comparison.result.difference == pytest.approx(table.loc["default", "difference"])
    assert comparison.to_df()["b"].mean() == expected


def test_an_experiment_scores_the_queries_that_it_does_not_time_too(stack, demo, monkeypatch):
    pipelines = {"default": stack.pipeline(demo), "blend": stack.pipeline(demo, blend=0.9)}
    monkeypatch.setattr(
        "esstack.evaluation.experiment.sample_to_time", lambda requests: dict([*requests.items()][:2])
    )
    judged = stack.judgments(demo, sample=20)
    runs = esstack.experiment(pipelines, judged).runs
    assert (
        runs["blend"]
        == stack.changed(blend=0.9).evaluate(index=demo, judgments=judged).stages[-1].run
        != runs["default"]
    )


def test_a_notebook_shows_a_title_as_text(stack, name):
    stack.ingest([{"id": "1", "title": 'Mug 1 < 2 & "more" for $5 or $6'}], index=name)
    html = stack.search("mug", index=name)._repr_html_()
    assert "1 &lt; 2 &amp; &quot;more&quot;" in html and "$5 or $" not in html
    assert "cross_encoder" in stack.evaluate(index=name, judgments={"mug": {"1": 1}})._repr_html_()
    stack.drop(name)


def test_a_batch_loses_no_query_and_searches_for_no_id(stack, demo):
    assert list(stack.search(pd.Series(["mug", "lamp"]), index=demo)) == ["mug", "lamp"]
    for batch in ({"a": "mug", "b": ""}, {1: "mug", 2: np.nan}, pd.Series(["mug", None])):
        with pytest.raises(DataError, match="has no text"):
            stack.search(batch, index=demo)
    with pytest.raises(DataError, match="queries="):
        stack.evaluate(index=demo, judgments={"query_901": {"P001": 1}, "query_902": {"P002": 1}})
    assert stack.search("mug", index=demo, filters="price<0").to_df()["id"].empty
