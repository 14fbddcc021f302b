"""Cost, budget and traces, from the command line to the results folder."""

import json

import pytest

from tests.support.llm_servers import INPUT_TOKENS, MODEL, OUTPUT_TOKENS, MockOllama, Says

QUERY_COST = 10 * (2 * INPUT_TOKENS + 10 * OUTPUT_TOKENS) / 1e6


@pytest.fixture
def server():
    mock = MockOllama()
    mock.key = None
    mock.will(Says('{"reasoning": "It fits.", "answer": "Exact"}'))
    yield mock
    mock.close()


def test_a_run_stops_at_its_budget_and_resumes_and_shows_its_cost(cli, demo, server, tmp_path):
    llm = [
        *("--index", demo, "--reranker", "none", "--llm", f"ollama:{MODEL}", "--llm-method", "reasoned"),
        *("--set", f"llm_url={server.url}", "--set", f'llm_prices={{"ollama:{MODEL}": [2, 10]}}'),
    ]
    evaluate = ["evaluate", *llm, "--sample", "3", "--out", tmp_path, "--llm-budget", str(2 * QUERY_COST)]
    assert "budget of 0.0066 is used up" in cli(*evaluate, status=1).stderr
    assert not (tmp_path / "metrics.json").exists()

    table = cli(*evaluate).stdout
    assert len(server.chats) == 30
    stages = json.loads((tmp_path / "metrics.json").read_text())["stages"]
    assert [stage["cost_per_1000_queries"] for stage in stages[-2:]] == [None, pytest.approx(3.3)]
    for text in (table, (tmp_path / "report.html").read_text()):
        assert "Cost/1,000" in text
        assert "3.300" in text
    entry = json.loads((tmp_path / "queries.json").read_text())["queries"][0]
    assert list(entry["traces"]["llm"].values()) == ["It fits."] * 10
    assert cli.json("search", entry["query"]["text"], *llm)["hits"][0]["trace"] == "It fits."
