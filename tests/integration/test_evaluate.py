import json

import pytest

STAGES = ["bm25", "dense", "hybrid", "match", "rescore", "cross_encoder"]


def test_demo_ends_with_the_table_and_the_report(cli, demo, tmp_path):
    lines = cli("demo", "--out", tmp_path).stdout.splitlines()
    assert [line.split()[0] for line in lines[-8:-2]] == STAGES
    assert lines[-1] == f"Report: {tmp_path / 'report.html'}"
    assert "model-labelled" in "".join(lines)


def test_the_folder_holds_what_is_printed_and_its_runs_score_the_same(cli, demo, tmp_path):
    printed = cli.json("evaluate", "--index", demo, "--out", tmp_path, "--metric", "map")
    assert printed == json.loads((tmp_path / "metrics.json").read_text())
    assert {"gains": "3/2/1/0", "queries": 30, "products": 300, "mrr_cutoff": 100}.items() <= printed[
        "protocol"
    ].items()
    assert [stage["name"] for stage in printed["stages"]] == STAGES
    for stage in printed["stages"]:
        rescored = cli.json(
            "score", tmp_path / "qrels.txt", tmp_path / "runs" / f"{stage['name']}.trec", "--metric=map"
        )
        assert rescored["metrics"] == pytest.approx(stage["metrics"])
        assert sum(stage["labels_top10"].values()) == pytest.approx(1)
        assert 0 < stage["latency_ms"]["p50"] <= stage["total_latency_ms"]["p50"]
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")

    cli("evaluate", "--index", demo, "--out", tmp_path, "--reranker", "none", "--sample", "2")
    assert sorted(path.stem for path in (tmp_path / "runs").iterdir()) == STAGES[:4]


def test_search_gives_the_order_that_was_evaluated(cli, stack, demo):
    results = stack.evaluate(index=demo, sample=3)
    for query in results.judgments.queries:
        hits = cli.json("search", query.text, "--index", demo)["hits"]
        assert tuple(hit["id"] for hit in hits) == results["cross_encoder"].run[query.id][:10]


def test_judged_candidates_are_all_ranked_by_every_stage(stack, demo):
    results = stack.evaluate(index=demo, candidates="judged", gains="official", sample=5)
    assert results.protocol["gains"] == "1/0.1/0.01/0"
    for stage in results.stages:
        assert {id: set(ids) for id, ids in stage.run.items()} == {
            q.id: set(q.grades) for q in results.judgments.queries
        }


def test_the_llm_stage_reorders_only_the_top_ten(stack_with, demo):
    stack = stack_with(llm="local:google/flan-t5-small", llm_words=8)
    first, again = (stack.evaluate(index=demo, sample=2) for _ in range(2))
    assert [stage.name for stage in first.stages] == [*STAGES, "llm"]
    for query, ids in first["llm"].run.items():
        before = first["cross_encoder"].run[query]
        assert (set(ids[:10]), ids[10:]) == (set(before[:10]), before[10:])
    assert first["llm"].usage == again["llm"].usage
    assert all(step.cached and step.latency_ms > 0 for step in again["llm"].steps.values())


def test_the_reference_preset_runs_on_its_own_copy(stack_with, stack, demo):
    before = stack.pipeline(demo).index.build
    reference = stack_with(preset="reference", reranker="none")
    results = reference.evaluate(index=demo, sample=3)
    assert results.protocol["index"] == "demo.reference"
    assert not reference.search(
        "bottles,", index=demo, stage="bm25"
    )  # It splits on spaces and does not stem.
    assert stack.pipeline(demo).index.build == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", "mug", "--index", "absent"], 1, "no index 'absent'"),
        (["search", "mug", "--index", "demo", "--stage", "llm"], 2, "no stage 'llm'"),
        (["evaluate", "--index", "demo", "--metric", "f1"], 2, "Unknown metric 'f1'"),
        (["evaluate", "--index", "demo", "--gains", "1/2"], 2, "Cannot use the gains"),
        (["evaluate", "--index", "demo", "--set", "dept=5"], 2, "did you mean 'depth'"),
        (["ingest", "nowhere", "--index", "x"], 1, "nowhere does not exist"),
    ],
)
def test_a_failure_is_one_message_on_stderr(cli, demo, arguments, status, message):
    result = cli(*arguments, status=status)
    assert (result.stdout, message in result.stderr) == ("", True)


def test_doctor_reports_the_server_and_the_models(cli, demo):
    checks = {check["name"]: check["detail"] for check in cli.json("doctor")["checks"]}
    assert checks["server"].startswith(("Elasticsearch 8.", "Elasticsearch 9."))
    assert "(active)" in checks["licence"]
    assert "demo (300 products)" in checks["indices"]
    assert checks["encoder"].endswith(("int8", "int7"))
    assert {"native fusion", "analyzers", "reranker", "llm"} < set(checks)
