import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core.errors import DataError
from esstack.data.judgment_files import read_judgments
from esstack.data.merging import describe_queries
from esstack.data.query_log import draw, sample_log
from esstack.data.tables.table import Dialect
from esstack.data.tables.writing import defuse, restore
from esstack.data.topics import read_topics

GRADES = {"red mug": {"007": 3, "b": 0}, "jug": {"c": 2}}
QRELS = "1 0 007 3\n1 0 b 0\n2 0 c 2\n"
FORMS = {
    "table.csv": "query,product_id,grade\nred mug,007,3\nred mug,b,0\njug,c,2\n",
    "excel.csv": "Round 2;;\n\nSearch Term;SKU;Rating\nred  mug ;007;3,0\n;;\nred mug;b;0\njug;c;2\njug;d;\n",
    "words.tsv": "query_id\tquery\tid\tlabel\n1\tred mug\t007\tEXACT\n1\tred mug\tb\tirrelevant\n2\tjug\tc\tS\n",
    "quepid.csv": "query,docid,rating\nred mug,007,3\nred mug,b,0\njug,c,2\nunrated",
    "quepid-detailed.csv": "Team Name,Case Name,Case ID,Query Text,Doc ID,Title,Rating\n"
    "t,c,4,red mug,007,x,3\nt,c,4,red mug,b,x,0\nt,c,4,jug,c,x,2\n",
    "quepid.json": json.dumps(
        {"queries": [{"query": q, "ratings": r} for q, r in GRADES.items()] + [{"query": "unrated"}]}
    ),
    "case.json": json.dumps(
        {
            "queries": [
                {"query_text": q, "ratings": [{"doc_id": d, "rating": g} for d, g in r.items()]}
                for q, r in GRADES.items()
            ]
        }
    ),
    "rre.json": json.dumps(
        {
            "queries": [
                {"placeholders": {"$query": q}, "relevant_documents": {g: [d] for d, g in r.items()}}
                for q, r in GRADES.items()
            ]
        }
    ),
    "rre-by-id.json": json.dumps(
        {
            "queries": [
                {"placeholders": {"$query": q}, "relevant_documents": {d: {"gain": g} for d, g in r.items()}}
                for q, r in GRADES.items()
            ]
        }
    ),
    "book.csv": "query,docid,First rater,anonymous\nred mug,007,3.0,\nred mug,b,0.0,0.0\njug,c,,2.0\njug,d,,\n",
    "mixed.csv": "query,id,grade\nred mug,007,Exact\nred mug,b,0\njug,c,2\n",
    "rows.json": json.dumps(
        [{"query": q, "doc_id": d, "grade": g} for q, r in GRADES.items() for d, g in r.items()]
    ),
}


def read(folder, files, queries=None):
    for name, content in {**files, **(queries or {})}.items():
        (folder / name).write_text(content)
    listed = read_topics(folder / next(iter(queries)), Dialect()) if queries else []
    return describe_queries(read_judgments([folder / name for name in files], Dialect()), listed, None)


def grades(judgments):
    return {query.text: query.grades for query in judgments.queries if query.grades}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_judgments(tmp_path, name):
    assert grades(read(tmp_path, {name: FORMS[name]})) == GRADES


@pytest.mark.parametrize(
    "topics",
    [
        {
            "topics.txt": "<top>\n<num> Number: 1\n<title> red mug\n<desc> x\n</top>"
            "<top><num>2</num><title>jug</title></top>"
        },
        {"topics.tsv": "1\tred mug\n2\tjug\n"},
        {"topics.txt": "1:red mug\n2:jug\n"},
        {"topics.csv": "qid,query\n1,red mug\n2,jug\n"},
        {"queries.jsonl": '{"_id": "1", "text": "red mug"}\n{"_id": 2, "text": "jug"}'},
    ],
)
def test_qrels_with_topics(tmp_path, topics):
    assert grades(read(tmp_path, {"qrels.txt": QRELS}, topics)) == GRADES


@pytest.mark.parametrize(("given", "agreed"), [((0, 3), 3), ((3, 0, 1), 1), ((1, 1, 3), 1), ((-1, -1, 2), 2)])
def test_raters_are_joined_by_one_rule_in_every_form(tmp_path, given, agreed):
    pair = {"query_text": "mug", "doc_id": "a", "judgements": [{"rating": grade} for grade in given]}
    forms = {
        "rows.csv": "query,id,grade\n" + "".join(f"mug,a,{grade}\n" for grade in given),
        "book.json": json.dumps({"query_doc_pairs": [pair]}),
        "book.csv": f"query,docid,{','.join('xyz'[: len(given)])}\nmug,a,{','.join(map(str, given))}\n",
    }
    for name, content in forms.items():
        assert grades(read(tmp_path, {name: content})) == {"mug": {"a": agreed}}


def test_a_query_carries_its_own_settings(tmp_path):
    table = "query,id,grade,filters,locale,tags,count,param_minPrice\n"
    table += 'mug,a,0.5,price < 9; brand=Acme,ES,"head, gift","1,200",3\nmug,b,1,,,,,\n'
    first, second = read(tmp_path, {"a.csv": table}).queries
    assert (first.filters, first.locale, first.tags) == (("price<9", "brand=Acme"), "es", ("head", "gift"))
    assert (first.traffic, first.parameters, first.grades) == (1200, {"minPrice": "3"}, {"a": 0.5})
    assert (second.id, second.grades) == ("mug", {"b": 1})


def test_a_later_file_adds_to_an_earlier_one(tmp_path):
    merged = read(
        tmp_path, {"a.tsv": FORMS["words.tsv"], "b.csv": "query,id,grade\njug,d,Exact\nred mug,b,c\n"}
    )
    assert grades(merged) == {"red mug": {"007": 3, "b": 1}, "jug": {"c": 2, "d": 3}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (QRELS, "no text, such as 1.*--queries"),
        ("query,id,grade\nmug,a,Exact\nmug,b,Exactt\n", "row 3: the label 'exactt'"),
        ("query,id,grade\nmug,,1\n", "row 2 has a grade but no product id"),
        ("query,id,grade\n,a,1\n", "row 2 has no query"),
        ("qid,query,id,grade\n1,mug,a,1\n1,jug,b,1\n", "row 3: query 1 is 'jug' here"),
        ("query,id,grade,filter\nmug,a,1,cheap\n", "row 2: bad filters"),
        ("query,id,stars\nmug,a,1\n", "--column grade=HEADER"),
        ("query,id,grade\nmug,a,\n", "no grades"),
    ],
)
def test_bad_judgments_are_refused_with_their_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, {"a.csv": content})


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=80), st.integers(1, 30), st.integers(0, 9))
def test_a_sample_of_a_log_stands_for_all_its_traffic(counts, size, seed):
    sample = draw({f"q{n}": count for n, count in enumerate(counts)}, size, seed)
    assert len({query.query for query in sample}) == min(size, len(counts))
    assert sum(query.weight for query in sample) == pytest.approx(sum(counts), abs=0.2)


def test_sampling_a_log_merges_spellings_and_defuses_formulas(offline_cli, tmp_path):
    (tmp_path / "log.txt").write_text("Red Mug\nred  mug\n=1+1\n\nred mug\n")
    offline_cli("sample-queries", tmp_path / "log.txt", "--out", tmp_path / "q.csv")
    assert (tmp_path / "q.csv").read_text("utf-8-sig").splitlines()[1:] == ["red mug,3,3", "'=1+1,1,1"]
    assert {q.text: q.traffic for q in read_topics(tmp_path / "q.csv", Dialect())} == {
        "red mug": 3,
        "=1+1": 1,
    }


@given(st.text("='+-@a "))
def test_defusing_is_reversible(text):
    assert restore(defuse(text)) == text
    assert not defuse(text).startswith(("=", "+", "-", "@"))


def test_two_queries_with_one_text_keep_their_own_filters(tmp_path):
    labels = {"a.csv": "query_id,query,id,grade\nq1,sofa,a,1\nq2,sofa,b,1\n"}
    listed = {
        "q.jsonl": '{"id": "q1", "query": "sofa", "filters": ["price<5"]}\n'
        '{"id": "q2", "query": "sofa", "filters": {"brand": "X"}}'
    }
    assert [query.filters for query in read(tmp_path, labels, listed).queries] == [("price<5",), ("brand=X",)]


def test_counts_as_a_spreadsheet_writes_them(tmp_path):
    (tmp_path / "log.csv").write_text('query,count\nmug,1.200E+03\njug,"1,100"\npot,５\nTotal,2305\n')
    sample = sample_log(tmp_path / "log.csv", 9, 0, Dialect())
    assert {query.query: query.traffic for query in sample} == {"mug": 1200, "jug": 1100, "pot": 5}


def test_queries_with_an_e_mail_address_are_not_drawn(tmp_path, caplog):
    searches = ["Jane.Doe@example.com", "order of jo@mail.example.org", "tv 4k@59.94hz", "mug"]
    (tmp_path / "log.csv").write_text("\n".join(["Suchbegriff", *searches]))
    assert {query.query for query in sample_log(tmp_path / "log.csv", 9, 0, Dialect())} == set(searches[2:])
    assert "e-mail address: 2" in caplog.text


def topics_of(folder, content):
    (folder / "queries.txt").write_text(content)
    return read_topics(folder / "queries.txt", Dialect())


@pytest.mark.parametrize("word", ["q", "term", "Keyword"])
def test_a_search_that_could_head_a_column_drops_no_query_above_it(tmp_path, word):
    listed = ["red dress", word, "mug"]
    assert [query.text for query in topics_of(tmp_path, "\n".join(listed))] == listed
    assert [query.text for query in topics_of(tmp_path, f"{word}\nmug")] == ["mug"]


@pytest.mark.parametrize("count", ["1,200", "1.200"])
def test_a_count_with_a_thousands_mark_is_not_taken_for_the_query(tmp_path, count):
    found = topics_of(tmp_path, f"red dress\t{count}\nmug\t30\n")
    assert {query.text: query.traffic for query in found} == {"red dress": 1200, "mug": 30}


@pytest.mark.parametrize(
    "content",
    [
        "Top queries,Clicks,Position\nred dress,120,4.5\nmug,30,3\n",
        "red dress;120\nmug;30\n",
        "q1\tred dress\t12\nq2\tmug\t3\n",
        "q1\tred dress\nq2\t\n",
    ],
)
def test_rows_of_a_table_with_no_known_header_are_not_taken_for_queries(tmp_path, content):
    with pytest.raises(DataError, match=r"has several columns.*`query`"):
        topics_of(tmp_path, content)


def test_traffic_may_stand_in_any_row_of_its_query(tmp_path):
    table = "query,id,grade,traffic,query_weight\nmug,a,3,,\nmug,b,2,500,7\nmug,c,0,,\n"
    (query,) = read(tmp_path, {"a.csv": table}).queries
    assert (query.traffic, query.weight) == (500, 7)


def test_a_correction_finds_its_query_however_accents_are_composed(tmp_path):
    files = {"a.csv": "query,id,grade\ncaf\u00e9,a,3\n", "b.csv": "query,id,grade\ncafe\u0301,a,1\n"}
    assert grades(read(tmp_path, files)) == {"caf\u00e9": {"a": 1}}


def test_one_file_may_spell_a_query_in_several_ways(tmp_path):
    table = "query,id,grade,filters\nRed Dress,a,3,size=M; price<9\nred dress,b,1,price<9; size=M\n"
    (query,) = read(tmp_path, {"a.csv": table}).queries
    assert (query.text, query.filters, query.grades) == ("Red Dress", ("size=M", "price<9"), {"a": 3, "b": 1})


@pytest.mark.parametrize(
    "table",
    [
        "query_id,query,id,grade\nMug,Mug,a,3\nmug,mug,b,1\n",
        "locale,query,id,grade\n,Mug,a,3\nes,mug,b,1\n",
    ],
)
def test_an_id_or_a_locale_keeps_two_spellings_apart(tmp_path, table):
    assert grades(read(tmp_path, {"a.csv": table})) == {"Mug": {"a": 3}, "mug": {"b": 1}}


@pytest.mark.parametrize(
    "content",
    [
        "query,count\nred dress,120\nmug,3\nred dress,500\n",
        "query,count\nred dress,120\nmug,3\nRed Dress,500\nmug,\n",
        "red dress\t120\nmug\t3\nred dress\t500\n",
        "query,sku,grade,traffic\nred dress,a,1,620\nRed Dress,b,0,620\nmug,c,1,3\n",
    ],
    ids=["table", "spellings", "lines", "judgments"],
)
def test_a_repeated_query_has_all_its_searches_once(tmp_path, content):
    assert [(q.text, q.traffic) for q in topics_of(tmp_path, content)] == [("red dress", 620), ("mug", 3)]


def test_the_weights_of_a_repeated_query_add_up(tmp_path):
    (query,) = topics_of(tmp_path, "query,traffic,query_weight\nmug,2,30\nmug,5,\n")
    assert (query.traffic, query.weight) == (7, 35)


def test_a_count_of_hits_is_not_traffic(tmp_path):
    assert [query.traffic for query in topics_of(tmp_path, "query,hits\nmug,4000\n")] == [None]


def test_a_log_of_lines_may_have_thousands_marks(tmp_path):
    (tmp_path / "log.txt").write_text("red dress\t1,200\nmug\t30\njug\n")
    sample = sample_log(tmp_path / "log.txt", 9, 0, Dialect())
    assert {query.query: query.traffic for query in sample} == {"red dress": 1200, "mug": 30, "jug": 1}


@pytest.mark.parametrize(
    ("cell", "fix"), [("n/a", "whole number, or leave the cell empty"), ("0.25", "shares.*`query_weight`")]
)
def test_a_count_that_is_none_is_refused_with_its_fix(tmp_path, cell, fix):
    with pytest.raises(DataError, match=f"row 2: '{cell}' is not a count.*{fix}"):
        topics_of(tmp_path, f"query,traffic\nmug,{cell}\n")
