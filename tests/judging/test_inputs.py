import json
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import DataError, UsageError
from esstack.data.judgment_files import read_judgments
from esstack.data.labels import ESCI_LABELS, WANDS_LABELS, is_among
from esstack.data.merging import merge
from esstack.data.tables.table import Dialect
from esstack.data.topics import read_topics
from esstack.evaluation.judging.rubric import FOLDER, Rubric, built_in


def graded(*grades, labels=None):
    return Judgments(
        [JudgedQuery("q", "q", {str(at): g for at, g in enumerate(grades)})], labels or {}, "mine"
    )


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(0, 3), st.sampled_from(["", "m", "n"])), min_size=1
    )
)
def test_a_persons_label_wins_in_any_order(labels):
    files = [
        Judgments([JudgedQuery("q", "q", {id: grade}, by_model={id: model} if model else {})])
        for id, grade, model in labels
    ]
    (query,) = reduce(merge, files).queries
    for id in query.grades:
        own = [label[1:] for label in labels if label[0] == id]
        expected = ([label for label in own if not label[1]] or own)[-1]
        assert (query.grades[id], query.by_model.get(id, "")) == expected


def test_a_persons_label_wins_inside_one_file(tmp_path):
    path = tmp_path / "both.csv"
    path.write_text(
        "query,id,grade,labelled_by_model\nq,a,0,\nq,a,3,m\nq,b,3,m\nq,b,1,\nq,c,2,m\nq,d,-1,\nq,d,1,m\n"
    )
    (query,) = read_judgments([path], Dialect()).queries
    assert (query.grades, query.by_model) == ({"a": 0, "b": 1, "c": 2, "d": 1}, {"c": "m", "d": "m"})
    assert JudgedQuery.from_json(json.loads(json.dumps(query.to_json()))) == query


def test_queries_stored_before_model_labels_are_peoples():
    assert JudgedQuery.from_json({"id": "1", "text": "q", "grades": [["a", 1]]}).peoples_grades == {"a": 1}


def test_one_model_is_known_under_several_names():
    assert is_among("ollama:qwen3:4b", ["local:x + openai:Qwen/Qwen3-4B"])
    assert is_among("ollama:phi4", ["ollama:phi4:latest"])
    assert not is_among("ollama:qwen3:4b", ["ollama:qwen3:14b"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "red sofa\r\n\r\nfilter\n4k tv, 55\nred  sofa\n",
            {t: t for t in ("red sofa", "filter", "4k tv, 55")},
        ),
        ('"27"" monitor, white"\n', {'27" monitor, white': '27" monitor, white'}),
        ("7\tred sofa\n8\tlamp\n", {"7": "red sofa", "8": "lamp"}),
        ("red sofa\t70\nlamp\t8\n", {"red sofa": "red sofa", "lamp": "lamp"}),
        ("Top searches\nSearch term\nred sofa\n", {"red sofa": "red sofa"}),
        ("Report,\nquery,my note\nred sofa,new\n", {"red sofa": "red sofa"}),
        ("id;text\n7;red sofa\n", {"7": "red sofa"}),
        ("<top><num> Number: 7 <title> red sofa <desc></top>", {"7": "red sofa"}),
    ],
)
def test_lists_of_queries(tmp_path, content, expected):
    (tmp_path / "queries.txt").write_text(content)
    assert {query.id: query.text for query in read_topics(tmp_path / "queries.txt", Dialect())} == expected


def test_the_built_in_rubric_is_on_the_scale_of_the_judgments():
    assert Rubric.load(built_in(None, "products")).names == ESCI_LABELS
    assert Rubric.load(built_in(graded(0, labels=WANDS_LABELS), "products")).names == WANDS_LABELS
    for kind in ("products", "passages"):
        for top in (1, 2, 3, 4):
            assert list(Rubric.load(built_in(graded(top), kind)).names) == list(range(top, -1, -1))
    with pytest.raises(UsageError, match="--write-rubric"):
        built_in(graded(1, 10), "products")
    with pytest.raises(UsageError, match="grades are 3, 2, 1, 0, but mine uses 0 to 2"):
        Rubric.load(FOLDER / "esci.toml").check_scale(graded(0, 2), whole=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("grade = 2", "grade = 3", "a grade of its own"),
        ('label = "Exact"', 'label = "Exakt"', "'Exakt'"),
        ("grade = 1", "grade = 1.5", "labels 3 grade"),
        ("item =", "itme =", "itme"),
        ("task =", "task", "line 1"),
    ],
)
def test_a_broken_rubric_is_explained(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text((FOLDER / "esci.toml").read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        Rubric.load(tmp_path / "mine.toml")
