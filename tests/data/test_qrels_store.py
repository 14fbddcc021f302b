import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import JudgedQuery
from esstack.data import qrels_store
from esstack.data.qrels_store import Label, QrelsStore

QUERIES = [
    JudgedQuery.of_text('=Red, "big" mug'),
    JudgedQuery.of_text("mug", filters=["price<9", "brand=Acme"]),
    JudgedQuery.of_text("mug", "es", parameters={"size": "M"}),
    JudgedQuery("7", "jug", {}),
]
labels = st.builds(
    Label,
    st.sampled_from(QUERIES),
    st.sampled_from(["007", "-a"]),
    st.sampled_from("0123"),
    st.sampled_from(["", "m"]),
)


@given(st.lists(st.lists(labels, max_size=4), max_size=5))
def test_the_last_person_wins_or_else_the_last_model(batches):
    expected = {}
    with tempfile.TemporaryDirectory() as folder:
        store = QrelsStore(Path(folder, "labels.csv"))
        for batch in batches:
            store.add(batch)
            for label in batch:
                key = label.query.id, label.product
                if not label.model or expected.get(key, label).model:
                    expected[key] = label
        stored = store.judgments({}).queries
    assert {
        (q.id, id): (grade, q.by_model.get(id, "")) for q in stored for id, grade in q.grades.items()
    } == {key: (int(label.grade), label.model) for key, label in expected.items()}


def test_a_save_by_hand_during_a_write_is_kept(tmp_path, monkeypatch):
    store, write = QrelsStore(tmp_path / "labels.csv"), qrels_store.write_csv

    def save_by_hand_first(*arguments):
        monkeypatch.undo()
        store.path.write_text("query,product_id,grade\nmug,a,1\n")
        write(*arguments)

    monkeypatch.setattr(qrels_store, "write_csv", save_by_hand_first)
    store.add([Label(JudgedQuery.of_text("mug"), "b", "2")])
    assert [(label.product, label.grade) for label in store.labels()] == [("a", "1"), ("b", "2")]


def test_a_grade_that_may_be_a_correction_is_kept(tmp_path):
    """0.2.0 did not record a model's own grade beside the one that people may change."""
    store = QrelsStore(tmp_path / "labels.csv")
    store.path.write_text("query,product_id,grade,labelled_by_model\nmug,a,1,m\nmug,b,3,m\n")
    for grade in "32":
        store.add([Label(JudgedQuery.of_text("mug"), id, grade, "m") for id in "ab"], in_place_of="m")
    assert [label.grade for label in store.labels()] == ["1", "2"]


@pytest.mark.parametrize("value", ["Black; White", "a;size=2", "Dolce &amp; Gabbana"])
def test_a_filter_whose_value_has_a_semicolon_is_read_back_whole(tmp_path, value):
    store, filters = QrelsStore(tmp_path / "grades.csv"), (f"brand={value}", "price<5")
    for product in "ab":
        store.add([Label(JudgedQuery.of_text("hat", filters=filters), product, "2")])
    (query,) = store.judgments({}).queries
    assert (query.filters, query.grades) == (filters, {"a": 2, "b": 2})


def test_a_correction_reaches_a_row_that_spells_its_query_otherwise(tmp_path):
    (tmp_path / "labels.csv").write_text("query,product_id,grade\nRed Mug,a,3\nred mug,b,2\n")
    store = QrelsStore(tmp_path / "labels.csv")
    store.add([Label(JudgedQuery.of_text("Red Mug"), "b", "0")])
    assert [query.grades for query in store.judgments({}).queries] == [{"a": 3, "b": 0}]
