import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Ranking, Step, score
from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import DataError, UsageError
from esstack.data.labels import ESCI_LABELS, WANDS_LABELS
from esstack.data.trec import read_run, write_qrels, write_run
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import Measure
from esstack.evaluation.score import score_run


def judged(labels=None, **grades):
    return Judgments([JudgedQuery(id, id, by_id) for id, by_id in grades.items()], labels or {})


def scored(judgments, run, gains=None, metrics=(), relevant_from=None):
    return score_run(judgments, run, choose_gains(judgments, gains, relevant_from), metrics)


def through_files(folder, grades, ids):
    write_qrels(folder / "qrels", {"q": grades})
    write_run(folder / "run", {"q": ids}, "test")
    return score(folder / "qrels", folder / "run").metrics["ndcg@10"]


def test_values_worked_out_on_paper():
    result = scored(
        judged(q={"a": 3, "b": 1, "c": 0, "d": 2}), {"q": ["x", "b", "a", "c"]}, metrics=["mrr@1", "p@2"]
    )
    ndcg = (1 / math.log2(3) + 3 / 2) / (3 + 2 / math.log2(3) + 1 / 2)
    expected = {"ndcg@10": ndcg, "mrr": 0.5, "recall@100": 2 / 3, "judged@10": 0.75, "mrr@1": 0, "p@2": 0.5}
    assert result.metrics == pytest.approx(expected)


def test_official_gains_put_substitute_above_complement():
    result = scored(judged(ESCI_LABELS, q={"s": 2, "c": 1}), {"q": ["c", "s"]}, "official")
    assert result.metrics["ndcg@10"] == pytest.approx(
        (0.01 + 0.1 / math.log2(3)) / (0.1 + 0.01 / math.log2(3))
    )
    assert result.protocol["gains"] == "1/0.1/0.01/0"
    with pytest.raises(UsageError, match="ESCI's"):
        scored(judged(WANDS_LABELS, q={"a": 2}), {}, "official")


def test_fractional_grades_are_not_rounded_away():
    ndcg = scored(judged(q={"a": 0.9, "b": 0.4}), {"q": ["b", "a"]}).metrics["ndcg@10"]
    assert ndcg == pytest.approx((0.4 + 0.9 / math.log2(3)) / (0.9 + 0.4 / math.log2(3)))


def test_a_query_missing_from_the_run_counts_and_one_without_judgments_does_not():
    """ranx 39, pytrec_eval 49"""
    result = scored(judged(q1={"a": 1}, q2={"b": 1}, q3={}), {"q1": ["a"]})
    assert (result.metrics["ndcg@10"], result.protocol["queries"]) == (0.5, 2)
    assert (result.empty_queries, result.unjudged_queries) == (["q2"], ["q3"])


def test_equal_scores_keep_their_order(tmp_path):
    """pytrec_eval 56"""
    assert through_files(tmp_path, {"a": 1}, Step.by_score("hybrid", {"b": 0.5, "a": 0.5}).ids) == 1.0


def test_the_tail_stays_below_a_head_with_negative_scores(tmp_path):
    """sentence-transformers 1058"""
    first = Ranking((Step.by_score("bm25", {"a": 12, "b": 11, "c": 10}),))
    reranked = first.with_head(Step.by_score("cross_encoder", {"a": -8.3, "b": -2.0}))
    assert reranked.ids == ("b", "a", "c")
    assert through_files(tmp_path, {"b": 3, "a": 2, "c": 1}, reranked.ids) == 1.0


@given(st.lists(st.text(min_size=1, max_size=6), unique=True, min_size=1))
def test_any_ids_come_back_from_a_run_file_in_order(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "round-trip.trec"
    write_run(path, {"q 1": ids}, "test")
    assert read_run(path) == {"q 1": ids}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("q Q0 a 2 1 t", "line 2: query q lists a twice"),
        ("q Q0 b 2 nan t", "'nan' is not a number"),
        ("q b", "2 fields"),
    ],
)
def test_a_bad_run_is_refused_with_its_line(tmp_path, line, cause):
    (tmp_path / "run").write_text(f"q Q0 a 1 2 t\n{line}\n")
    with pytest.raises(DataError, match=cause):
        read_run(tmp_path / "run")


@pytest.mark.parametrize(
    ("qrels", "run", "expected", "flags"),
    [
        ("qrels.test", "results.test", "out.test", []),
        ("qrels.test", "results.test", "out.test.a", []),
        ("qrels.test", "results.trunc", "out.test.aqc", []),
        ("qrels.rel_level", "results.test", "out.test.aql", ["--relevant-from", "2"]),
    ],
)
def test_score_agrees_with_trec_eval(offline_cli, shared_data, qrels, run, expected, flags):
    folder = shared_data / "trec_eval"
    wanted = {}
    for name, query, value in map(str.split, (folder / expected).read_text().splitlines()):
        try:
            if query == "all" and Measure.parse(name):
                wanted[Measure.parse(name).name] = float(value)
        except UsageError:
            continue
    assert len(wanted) >= 18
    metrics = offline_cli.json(
        "score", folder / qrels, folder / run, *flags, *(f"--metric={m}" for m in wanted)
    )["metrics"]
    assert {name: metrics[name] for name in wanted} == pytest.approx(wanted, abs=6e-5)
