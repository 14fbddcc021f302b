"""Output is written whole or not at all, and never over an input or a file of the user's."""

import json
import shutil

import pytest

from esstack import EsstackError, compare
from tests.support.disk import contents, full_beyond, left_by_a_kill

QUICK = ("--reranker", "none")
SWEEP_DEPTH = ("sweep", "depth", "--depths", 10, "--tokens", 28, "--sample", 10)
SWEEP_ANN = ("sweep", "ann", "--types", "flat")
RESULTS = ("qrels.txt", "runs/bm25.trec", "metrics.json", "queries.json", "report.html", "comparison.png")


@pytest.fixture(scope="module")
def quick(stack_with):
    return stack_with(reranker="none")


@pytest.fixture(scope="module")
def saved(quick, demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    quick.evaluate(index=demo, out=folder, sample=12)
    return folder


@pytest.fixture
def out(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "out")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        *((("evaluate", *QUICK, "--sample", 2), file) for file in RESULTS),
        (SWEEP_DEPTH, "sweep.json"),
        (SWEEP_ANN, "sweep.png"),
        (("train", "ltr", *QUICK), "card.md"),
    ],
)
def test_a_file_of_the_users_is_not_replaced(cli, demo, tmp_path, command, file):
    (tmp_path / "runs").mkdir()
    (tmp_path / file).write_text('{"mine": 1}')
    refused = cli(*command, "--index", demo, "--out", tmp_path, status=2)
    assert f"{tmp_path / file} is your own file" in refused.stderr
    assert contents(tmp_path) == {file: b'{"mine": 1}'}


def test_judgments_that_are_read_are_not_replaced(cli, demo, out):
    before = contents(out)
    flags = "--judgments", out / "runs" / ".." / "qrels.txt", "--sample", 2
    assert (
        "is read by this command" in cli("evaluate", "--index", demo, *flags, "--out", out, status=2).stderr
    )
    assert contents(out) == before


def test_settings_that_are_read_are_not_replaced(cli, demo, tmp_path):
    tune = "tune", "--index", demo, *QUICK, "--sample", 10, "--out", tmp_path
    cli(*tune)
    assert "is read by this command" in cli(*tune, "--config", tmp_path / "esstack.toml", status=2).stderr
    cli(*tune)


def test_a_result_that_the_user_has_edited_is_theirs(quick, demo, out):
    with (out / "qrels.txt").open("a") as file:
        file.write("q1 0 P001 3\n")
    with pytest.raises(EsstackError, match="has your edits"):
        quick.evaluate(index=demo, out=out, sample=2)


@pytest.mark.parametrize("hidden_files_copied", [True, False])
def test_a_new_run_replaces_the_last_and_nothing_else(quick, stack, demo, tmp_path, hidden_files_copied):
    stack.evaluate(index=demo, out=tmp_path, sample=3)
    (tmp_path / "runs" / "mine.trec").write_text("mine")
    for hidden in () if hidden_files_copied else tmp_path.glob(".*"):
        hidden.unlink()
    quick.evaluate(index=demo, out=tmp_path, sample=2)
    assert sorted(path.stem for path in (tmp_path / "runs").iterdir()) == [
        "bm25",
        "dense",
        "hybrid",
        "match",
        "mine",
    ]
    assert json.loads((tmp_path / "metrics.json").read_text())["protocol"]["queries"] == 2


def test_a_full_disk_leaves_the_earlier_results(quick, demo, out):
    before = contents(out)
    with pytest.raises((EsstackError, OSError)) as failure, full_beyond(30_000):
        quick.evaluate(index=demo, out=out, sample=2)
    assert contents(out) == before
    assert f"Cannot write into {out}" in str(failure.value)


def test_a_kill_at_any_moment_leaves_the_earlier_results_or_the_new(quick, demo, out):
    before = contents(out)
    with left_by_a_kill(out) as moments:
        quick.evaluate(index=demo, out=out, sample=2)
    assert {compare(left, left).protocol["queries"] for left in moments} == {12, 2}
    assert all(contents(left) in (before, contents(out)) for left in moments)


def test_a_manifest_from_elsewhere_deletes_nothing_outside_its_folder(quick, demo, out):
    outside = shutil.copy(out / "qrels.txt", out.parent / "mine.txt")
    (manifest,) = out.glob(".*.json")
    entries = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(entries | {"../mine.txt": entries["qrels.txt"]}))
    quick.evaluate(index=demo, out=out, sample=2)
    assert outside.exists()


def copied_by_a_shell(folder, copy):
    """As `cp -r folder/* copy` does: no hidden files, and new modification times."""
    return shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copy)


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("qrels.txt", lambda lines: [*lines, "q1 0 P001 3"]),
        ("qrels.txt", lambda lines: [lines[0] + ".5", *lines[1:]]),
        ("qrels.txt", lambda lines: ["# Checked in May", *lines]),
        ("runs/bm25.trec", lambda lines: lines[1:]),
        ("runs/bm25.trec", lambda lines: [lines[1], lines[0], *lines[2:]]),
    ],
    ids=["label added", "grade changed", "comment", "hit removed", "hits swapped"],
)
def test_edits_are_seen_in_a_copy_that_lacks_the_manifest(quick, demo, out, tmp_path, file, edit):
    (out / file).write_text("\n".join(edit((out / file).read_text().splitlines())) + "\n")
    copy = copied_by_a_shell(out, tmp_path / "copy")
    before = contents(copy)
    with pytest.raises(EsstackError, match=f"{file} is your own file or has your edits"):
        quick.evaluate(index=demo, out=copy, sample=2)
    assert contents(copy) == before


def test_notes_on_a_models_card_are_seen_in_a_copy_that_lacks_the_manifest(cli, demo, tmp_path):
    train = "train", "ltr", "--index", demo, *QUICK, "--folds", 1, "--set", "depth=20", "--out"
    cli(*train, tmp_path / "out")
    cli(*train, copied_by_a_shell(tmp_path / "out", tmp_path / "unedited"))
    with (tmp_path / "out" / "card.md").open("a") as card:
        card.write("Shipped in May.\n")
    refused = cli(*train, copied_by_a_shell(tmp_path / "out", tmp_path / "edited"), status=2)
    assert "card.md is your own file or has your edits" in refused.stderr


@pytest.mark.parametrize("damaged", ["[]", '{"qrels.txt": 1}', '{"qrels.txt": {}}'])
def test_a_damaged_manifest_counts_as_none(quick, demo, out, damaged):
    (out / ".esstack-files.json").write_text(damaged)
    quick.evaluate(index=demo, out=out, sample=2)
    assert compare(out, out).protocol["queries"] == 2
