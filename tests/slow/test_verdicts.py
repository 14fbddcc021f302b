"""Verdicts and tuning on real judgments."""

from dataclasses import replace

import pytest

from esstack import compare
from tests.support.simulation import label_top

pytestmark = pytest.mark.slow


def test_the_gate_catches_dense_against_the_full_stack(stack, shared_data, tmp_path):
    stack.ingest(shared_data / "wands", index="wands")
    stack.evaluate(index="wands", out=tmp_path)
    assert compare(tmp_path, tmp_path / "runs" / "dense.trec").regressed
    assert compare(tmp_path / "runs" / "dense.trec", tmp_path).verdict == "better"


@pytest.mark.parametrize("whole_top", [True, False])
def test_judgments_from_a_weak_bm25_do_not_condemn_the_full_stack(
    stack, stack_with, shared_data, tmp_path, whole_top
):
    stack.ingest(shared_data / "esci", index="esci")
    weak = stack_with(
        analysis="whitespace",
        text_style="reference",
        field_weights={"all": 1},
        embed_tokens=8,
        reranker="none",
    )
    weak.ingest(shared_data / "esci", index="esci-weak")
    judgments = stack.judgments("esci")
    shown = weak.evaluate(index="esci-weak")["bm25"].run
    cut = replace(
        judgments,
        queries=[
            replace(
                q,
                grades={id: q.grades.get(id, 0.0) for id in shown[q.id][:10] if whole_top or id in q.grades},
            )
            for q in judgments.queries
        ],
    )
    weak.evaluate(index="esci-weak", judgments=cut, out=tmp_path / "weak")
    results = stack.evaluate(index="esci", judgments=cut, out=tmp_path / "full")
    sides = tmp_path / "weak" / "runs" / "bm25.trec", tmp_path / "full"

    first = compare(*sides, export=tmp_path / "pairs.csv")
    assert (first.verdict, first.result.difference < 0) == ("undecided", True)
    unjudged = sum(
        id not in q.grades for q in results.judgments.queries for id in results.stages[-1].run[q.id][:10]
    )
    truth = {query.id: query.grades for query in judgments.queries}
    second = compare(
        *sides, judgments=label_top(tmp_path / "pairs.csv", truth, unjudged // 3, tmp_path / "third.csv")
    )
    whole = compare(
        *sides, judgments=label_top(tmp_path / "pairs.csv", truth, first.pairs, tmp_path / "all.csv")
    )
    print(first, second, whole, f"{unjudged // 3} of {unjudged} labelled", sep="\n\n")
    assert second.verdict == whole.verdict == "better"
    assert second.result.interval[0] < whole.result.difference < second.result.interval[1]
