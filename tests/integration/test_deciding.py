"""Comparing, repeating, tuning and sweeping on the real server."""

import json
import tomllib
from dataclasses import replace

import pytest

from esstack.core.errors import DataError, ServerError, UsageError
from tests.support.catalogues import load
from tests.support.proxy import Response


@pytest.fixture(scope="module")
def results(stack, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    stack.evaluate(index=demo, out=folder)
    return folder


def all_indices(stack):
    return sorted(stack.client.indices.get(index="*"))


def test_every_stage_is_tested_against_the_one_before_and_the_first(results):
    summary = json.loads((results / "metrics.json").read_text())
    stages = {stage["name"]: stage for stage in summary["stages"]}
    assert list(stages["cross_encoder"]["against"]) == ["rescore", "bm25"]
    for stage in stages.values():
        assert all(low <= stage["metrics"][name] <= high for name, (low, high) in stage["intervals"].items())
    last = summary["stages"][-1]["metrics"]["ndcg@10"]
    assert sum(summary["diagnosis"]["losses"].values()) == pytest.approx(1 - last)
    assert summary["advice"]


def test_no_secret_or_address_is_recorded(results, cluster):
    written = b"".join(path.read_bytes() for path in results.rglob("*") if path.is_file())
    assert cluster["url"].encode() not in written
    assert cluster["password"].encode() not in written or cluster["password"] == "unused"


def test_compare_folders_stages_and_budgets(cli, results):
    assert cli.json("compare", results, results, "--stage", "bm25")["stage"] == "bm25"
    gain = cli.json("compare", results / "runs" / "bm25.trec", results)
    stages = json.loads((results / "metrics.json").read_text())["stages"]
    assert gain["difference"] == pytest.approx(
        stages[-1]["metrics"]["ndcg@10"] - stages[0]["metrics"]["ndcg@10"]
    )
    assert gain["p_value"] < stages[-1]["against"]["bm25"]["p_value"]  # That one is corrected.
    slow = cli("compare", results, results, "--fail-on-regression", "--max-latency-ms", "0.01", status=1)
    assert "over the budget of 0.01" in slow.stdout


@pytest.mark.parametrize(
    ("flags", "differs"), [(["--sample", "20"], "judgments"), (["--gains", "official"], "gains")]
)
def test_results_under_another_protocol_are_refused(cli, demo, results, tmp_path, flags, differs):
    cli("evaluate", "--index", demo, "--out", tmp_path, "--reranker", "none", *flags)
    assert f"protocol differ: {differs}" in cli("compare", results, tmp_path, status=1).stderr


def test_a_run_repeats_from_its_record_unless_the_data_changed(stack, stack_with, name, tmp_path):
    load(stack, name, {"a": "Red mug", "b": "Blue mug", "c": "Kettle"})
    (tmp_path / "labels.csv").write_text("query,id,grade,count\nred mug,a,1,9\nblue,c,1,1\n")
    (tmp_path / "t.json").write_text('{"match": {"title": "{{query}}"}}')
    original = stack_with(baseline=tmp_path / "t.json", fusion="linear", blend=0.9)
    first = original.evaluate(index=name, judgments=tmp_path / "labels.csv", out=tmp_path / "out", repeats=2)
    assert first["baseline"].weighted["ndcg@10"]["mean"] == pytest.approx(0.9)
    assert first["cross_encoder"].repeats["deviation"] == 0
    (tmp_path / "t.json").unlink()
    again = stack.rerun(tmp_path / "out")
    assert [(s.name, s.run) for s in again.stages] == [(s.name, s.run) for s in first.stages]
    assert again.record["settings_hash"] == first.record["settings_hash"]
    load(stack, name, {"a": "Red mug", "c": "Kettle"})
    with pytest.raises(DataError, match="the index's data changed"):
        stack.rerun(tmp_path / "out")


def test_tune_mends_bad_settings_and_its_file_gives_what_it_found(cli, stack, demo, tmp_path):
    bad = "--set", "dense_weight=0.05", "--reranker", "none"
    before = all_indices(stack)
    tuned = cli.json("tune", "--index", demo, "--out", tmp_path, "--bm25", *bad)
    assert (tuned["verdict"], all_indices(stack)) == ("better", before)
    assert tomllib.loads((tmp_path / "esstack.toml").read_text())["dense_weight"] > 0.5
    evaluated = cli.json(
        "evaluate", "--index", demo, "--out", tmp_path / "out", "--config", tmp_path / "esstack.toml"
    )
    assert evaluated["stages"][-1]["metrics"]["ndcg@10"] > tuned["a"] + 0.05


def test_tune_keeps_the_settings_when_the_gain_is_only_fitted(stack, stack_with, demo, tmp_path):
    """The labels are another query's, so whatever the search finds is noise."""
    judgments = stack.judgments(demo)
    queries = list(judgments.queries)
    shuffled = [
        replace(query, grades=other.grades)
        for query, other in zip(queries, queries[7:] + queries[:7], strict=True)
    ]
    tuned = stack_with(reranker="none").tune(
        index=demo, judgments=replace(judgments, queries=shuffled), out=tmp_path
    )
    assert (tuned.result.verdict, tuned.changes) == ("undecided", {})
    written = tomllib.loads((tmp_path / "esstack.toml").read_text())
    assert written.keys() - {"username"} == {"reranker", "url"}


def test_tune_turns_the_boosts_of_a_template(stack_with, demo, tmp_path):
    query = {
        "multi_match": {
            "query": "{{query}}",
            "fields": ["title^{{title_boost}}", "color"],
            "type": "most_fields",
        }
    }
    (tmp_path / "t.json").write_text(
        json.dumps({"source": {"query": query}, "params": {"title_boost": 0, "size": 9}})
    )
    stack = stack_with(template=tmp_path / "t.json", reranker="none", fusion="linear", dense_weight=0)
    assert stack.tune(index=demo).changes["template_parameters"]["title_boost"] > 0


def test_tune_does_not_overwrite_the_users_own_file(stack, demo, tmp_path):
    (tmp_path / "esstack.toml").write_text("depth = 5")
    with pytest.raises(UsageError, match="your own file"):
        stack.tune(index=demo, out=tmp_path)


def test_sweep_depth_scores_as_evaluate_does(cli, demo, results, tmp_path):
    swept = cli.json(
        "sweep", "depth", "--index", demo, "--out", tmp_path, "--depths", "10,30", "--tokens", "28"
    )
    stages = {
        stage["name"]: stage["metrics"]["ndcg@10"]
        for stage in json.loads((results / "metrics.json").read_text())["stages"]
    }
    scores = {row["depth"]: row["ndcg@10"] for row in swept["rows"]}
    assert scores[30] == pytest.approx(list(stages.values())[-1])
    assert swept["best"]["ndcg@10"] == max(scores.values())
    assert (tmp_path / "sweep.png").exists()
    tight = "--depths", "10", "--tokens", "28", "--max-latency-ms", "0"
    assert (
        "Nothing fits" in cli("sweep", "depth", "--index", demo, "--out", tmp_path, *tight, status=1).stderr
    )


def test_sweep_ann_measures_recall_and_cleans_up(cli, stack, demo, tmp_path):
    before = all_indices(stack), stack.pipeline(demo).index.build
    grid = "--types", "flat,bbq_hnsw,bbq_disk", "--num-candidates", "10,100"
    swept = cli.json("sweep", "ann", "--index", demo, "--out", tmp_path, *grid)
    recall = {
        (r["index_type"], r["scenario"], r["num_candidates"], r["oversample"]): r["recall"]
        for r in swept["rows"]
    }
    assert [recall["flat", scenario, 10, None] for scenario in ("fresh", "filtered", "updated")] == [1, 1, 1]
    assert recall["bbq_hnsw", "fresh", 100, None] < recall["bbq_hnsw", "fresh", 100, 3] <= 1
    assert any(key[0] == "bbq_disk" for key in recall) != any("bbq_disk" in note for note in swept["notes"])
    assert (all_indices(stack), stack.pipeline(demo).index.build) == before


def test_a_sweep_that_fails_cleans_up_too(stack, proxied, proxy, demo):
    before = all_indices(stack)
    proxy.intercept = lambda request, forward: (
        Response(403, {}) if request.path.endswith("_msearch") else forward(request)
    )
    with pytest.raises(ServerError, match="403"):
        proxied.sweep_ann(index=demo, types=["flat"])
    assert all_indices(stack) == before
