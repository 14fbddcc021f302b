import re

import pytest

from esstack import compare
from esstack.data.trec import write_qrels, write_run
from tests.support.simulation import World, label_top


@pytest.fixture
def world():
    return World(120)


def write(folder, grades, a, b):
    write_qrels(folder / "qrels", grades)
    write_run(folder / "a", a, "a")
    write_run(folder / "b", b, "b")
    return folder / "a", folder / "b"


def cut_to(run, world):
    return {query: {id: grades[id] for id in run[query][:10]} for query, grades in world.grades.items()}


def test_the_gate(offline_cli, world, tmp_path):
    good, bad = write(tmp_path, world.grades, world.run(1), world.run(2))
    flags = "--judgments", tmp_path / "qrels", "--fail-on-regression"
    failed = offline_cli.json("compare", good, bad, *flags, status=1)
    assert (failed["verdict"], failed["metric"]) == ("worse", "ndcg@10")
    assert failed["interval"][0] < failed["difference"] < failed["interval"][1] < 0
    assert failed["moved"][0]["b"] < failed["moved"][0]["a"]
    passed = offline_cli("compare", bad, good, *flags, "--markdown").stdout
    assert passed.startswith("**B is better than A**")
    assert f"A loss of {failed['detectable']:.3f} or more would be caught" in passed
    assert "| --- | --: |" in passed


@pytest.mark.parametrize(("noise", "truth"), [(1, "better"), (6, "worse"), (2, "undecided")])
def test_labels_for_under_half_of_the_unjudged_hits_recover_the_truth(world, tmp_path, noise, truth):
    old, new = world.run(2), world.run(noise)
    a, b = write(tmp_path, cut_to(old, world), old, new)
    first = compare(a, b, judgments=tmp_path / "qrels", export=tmp_path / "pairs.csv")
    assert first.result.difference < -0.1
    assert first.verdict in ("undecided", truth)
    labels = label_top(tmp_path / "pairs.csv", world.grades, first.pairs * 2 // 5, tmp_path / "labels.csv")
    second = compare(a, b, judgments=[tmp_path / "qrels", labels])
    assert (second.verdict, second.result.estimated) == (truth, True)
    everything = label_top(tmp_path / "pairs.csv", world.grades, first.pairs, tmp_path / "all.csv")
    whole = compare(a, b, judgments=[tmp_path / "qrels", everything]).result
    assert not whole.estimated
    assert second.result.interval[0] < whole.difference < second.result.interval[1]


def gate(cli, folder, grades, a, b, *flags, status):
    flags = "--judgments", folder / "qrels", *flags, "--fail-on-regression"
    return cli("compare", *write(folder, grades, a, b), *flags, status=status).stdout


def test_the_gate_fails_a_loss_that_only_new_labels_could_clear(offline_cli, world, tmp_path):
    old, pairs = world.run(1), tmp_path / "pairs.csv"
    junk = {query: [f"junk{n}" for n in range(10)] for query in old}
    said = gate(offline_cli, tmp_path, cut_to(old, world), old, junk, "--export", pairs, status=1)
    assert said.startswith("The gate fails") and "\nUndecided" in said
    assert "is significant. Only labels" in said and str(pairs) in said
    assert "no regression" not in said.lower()


def test_labels_clear_a_better_system_at_the_gate(offline_cli, world, tmp_path):
    old, pairs = world.run(2), tmp_path / "pairs.csv"
    sides = cut_to(old, world), old, world.run(1)
    gate(offline_cli, tmp_path, *sides, "--export", pairs, status=1)
    gate(offline_cli, tmp_path, *sides, "--judgments", label_top(pairs, world.grades, 500, pairs), status=0)


@pytest.mark.parametrize("heavy", [1, 3])
def test_the_gate_weighs_traffic(offline_cli, world, tmp_path, heavy):
    old, heads = world.run(1), list(world.grades)[:heavy]
    rows = (f"{q},{id},{g},{3000 if q in heads else 5}\n" for q in old for id, g in world.grades[q].items())
    (tmp_path / "labels.csv").write_text("query,id,grade,traffic\n" + "".join(rows))
    runs = write(tmp_path, {}, old, world.run(1) | {query: old[query][::-1] for query in heads})
    said = offline_cli(
        "compare", *runs, "--judgments", tmp_path / "labels.csv", "--fail-on-regression", status=1
    )
    assert "The gate fails: weighted by traffic" in said.stdout


def test_the_gate_fails_when_one_query_stops_finding_anything(offline_cli, world, tmp_path):
    said = gate(offline_cli, tmp_path, world.grades, world.run(2), world.run(1) | {"q7": []}, status=1)
    assert said.startswith("The gate fails") and "\nB is better than A" in said
    assert "for 1 of the queries that had relevant hits" in said
    assert re.search(r"q7 +0\.\d+ +no hits", said)


def test_the_gate_fails_a_collapse_of_too_few_queries_for_a_test(offline_cli, tmp_path):
    world = World(4)
    old = world.run(0.5)
    gate(offline_cli, tmp_path, world.grades, old, {query: ids[::-1] for query, ids in old.items()}, status=1)


def test_a_fall_that_passes_is_named(offline_cli, world, tmp_path):
    old = world.run(1)
    said = gate(offline_cli, tmp_path, world.grades, old, old | {"q1": old["q1"][::-1]}, status=0)
    assert re.search(r"The gate passes: the fall of 0\.00\d could be chance", said)


def test_an_export_never_overwrites_labels(world, tmp_path):
    old = world.run(2)
    a, b = write(tmp_path, cut_to(old, world), old, world.run(1))
    path = tmp_path / "pairs.csv"
    assert [compare(a, b, judgments=tmp_path / "qrels", export=path).pairs_file for _ in range(2)] == [
        str(path)
    ] * 2
    labelled = label_top(path, world.grades, 1, path).read_bytes()
    assert compare(a, b, judgments=tmp_path / "qrels", export=path).pairs_file == str(
        tmp_path / "pairs-2.csv"
    )
    assert path.read_bytes() == labelled


def test_judgments_of_only_relevant_products_still_decide(world, tmp_path):
    relevant = {
        query: {id: 1 for id, grade in grades.items() if grade == 3} for query, grades in world.grades.items()
    }
    assert (
        compare(*write(tmp_path, relevant, world.run(1), world.run(3)), judgments=tmp_path / "qrels").verdict
        == "worse"
    )


def test_an_export_of_no_pairs_asks_for_no_grades(offline_cli, world, tmp_path):
    runs = write(tmp_path, world.grades, world.run(1), world.run(2))
    said = offline_cli("compare", *runs, "--judgments", tmp_path / "qrels", "--export", tmp_path / "p.csv")
    assert "There is nothing to label" in said.stdout and "Fill in" not in said.stdout
