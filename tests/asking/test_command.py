"""On the real server and the bundled sample, with a model that does the right thing."""

from pathlib import Path

import pytest

from tests.asking.scripted import SPEC

QUESTIONS = Path(__file__).with_name("questions.csv")


@pytest.fixture
def ask(demo, model):
    def reply(prompt):
        read = prompt.user.partition("\n\n")[0]
        if "a part of it" in prompt.user:
            return "yes" if "L2450DW" in read or ("DR-2400" in read and "Looked for" in prompt.user) else "no"
        if "every fact" in prompt.user:
            return "yes" if "DR-2400" in read else "no"
        if "new search query" in prompt.user:
            return "1. imaging unit DR-2400"
        return "12,000 pages [P999]\x1b[2J" if "DR-2400" in read else "They do not say."

    model.reply = reply
    return [
        "ask",
        "--index",
        demo,
        "--llm",
        SPEC,
        "--read",
        1,
        "--set",
        "llm_cache=false",
        "--set",
        "reranker=none",
    ]


def test_the_second_search_finds_what_the_first_named(cli, ask):
    found = cli.json(*ask, "wireless monochrome laser printer with duplex: its life?")
    assert [search["kept"] for search in found["searches"]] == [["P159"], ["P265"]]
    assert [citation["id"] for citation in found["citations"]] == ["P265", "P159"]
    assert (found["calls"], found["usage"]["input_tokens"], found["fallbacks"]) == (6, 600, [])
    text = cli(*ask, "wireless monochrome laser printer with duplex: its life?").stdout
    assert "[P265] Printwick DR-2400" in text
    assert "[P999]" not in text
    assert "\x1b" not in text


def test_filters_hold_for_every_search_and_no_evidence_means_no_answer(cli, ask):
    found = cli.json(*ask, "laser printer with duplex", "--filter", "category=Kitchen")
    assert (found["answer"], found["citations"], len(found["searches"])) == (None, [], 2)


def test_scores_beside_a_single_search(cli, ask, tmp_path):
    questions = [f"wireless monochrome laser printer with duplex {'?' * n} no {n}" for n in range(9)]
    answers, judgments = tmp_path / "answers.csv", tmp_path / "judgments.csv"
    answers.write_text("Question;Answer\n" + "".join(f"{q};12,000\n" for q in questions))
    judgments.write_text(
        "query,id,grade\n" + "".join(f"{q},P159,1\n{q},P265,1\n{q},P001,0\n" for q in questions)
    )
    files = ["--answers", answers, "--judgments", judgments]
    scores = cli.json(*ask, *files)
    single = {"precision": 1, "recall": 0.5, "f1": 2 / 3}
    assert [system["metrics"] for system in scores["systems"]] == [
        pytest.approx(single),
        pytest.approx(single | {"correct": 0}),
        pytest.approx({"precision": 1, "recall": 1, "f1": 1, "correct": 1}),
    ]
    assert {(v["metric"], v["against"]): v["verdict"] for v in scores["verdicts"]}[
        "correct", "one_step"
    ] == "better"
    assert "ask is better than one_step" in cli(*ask, *files).stdout
    assert cli.json(*ask, *files, "--sample", 2)["verdicts"][-1]["verdict"] == "undecided"


def test_a_spent_budget_scores_the_questions_so_far(cli, ask):
    priced = ["--set", f'llm_prices={{"{SPEC}": [10000, 0]}}', "--set", "llm_budget=12"]
    protocol = cli.json(*ask, "--answers", QUESTIONS, *priced)["protocol"]
    assert protocol["questions"] and protocol["unasked"]
    assert protocol["questions"] + protocol["unasked"] == 8


def test_the_stored_judgments_are_the_default_questions(cli, ask):
    scores = cli.json(*ask, "--score", "--sample", 3, "--steps", 1)
    assert (scores["protocol"]["judged"], scores["protocol"]["with_reference"]) == (3, 0)
    assert scores["systems"][0]["metrics"]["precision"] > scores["systems"][2]["metrics"]["precision"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a QUESTION"),
        ([" "], "empty"),
        (["q", "--steps", 11], "from 1 to 10"),
        (["q", "--sample", 2], "leave out"),
    ],
)
def test_wrong_usage(cli, ask, arguments, message):
    assert message in cli(*ask, *arguments, status=2).stderr


def test_a_question_without_an_answer_is_named(cli, ask, tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nwho?,me\nwhy?,\n")
    assert "row 3" in cli(*ask, "--answers", tmp_path / "a.csv", status=1).stderr
