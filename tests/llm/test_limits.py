"""Concurrency, the rate limit, prices and the budget."""

import threading
from types import SimpleNamespace

import pytest

from esstack import Stack
from esstack.core import Usage, rate_limiter
from esstack.core.errors import BudgetError, UsageError
from esstack.core.settings import Settings
from esstack.models.llm.budget import LlmBudget
from esstack.models.llm.client import Llm
from esstack.models.llm.contracts import Prompt
from tests.support.llm_servers import INPUT_TOKENS, MODEL, OUTPUT_TOKENS, Raw, Says

pytestmark = pytest.mark.parametrize("server", ["openai"], indirect=True)

SPEC = f"openai:{MODEL}"
PRICES = {SPEC: (2, 10)}
CALL = (2 * INPUT_TOKENS + 10 * OUTPUT_TOKENS) / 1e6
PROMPTS = [Prompt("Repeat.", f"Number {number}", 8) for number in range(12)]


@pytest.fixture
def run_settings(server, tmp_path):
    server.will(lambda body: Says(body["messages"][-1]["content"]))
    return lambda **more: Settings(home=tmp_path, llm_url=server.url, **more)


def test_calls_run_side_by_side_up_to_the_limit_and_answer_in_order(server, run_settings):
    together, inside, seen = threading.Barrier(4, timeout=30), set(), []

    def meet(body):
        text = body["messages"][-1]["content"]
        inside.add(text)
        together.wait()
        seen.append(len(inside))
        inside.remove(text)
        return Says(text)

    server.will(meet)
    answers = Llm(SPEC, run_settings(llm_concurrency=4)).ask_all(PROMPTS, str)
    assert [answer.value for answer in answers] == [prompt.user for prompt in PROMPTS]
    assert max(seen) == 4


def test_calls_are_spaced_and_cached_replies_are_not(run_settings, monkeypatch):
    waits = []
    monkeypatch.setattr(rate_limiter, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))
    settings = run_settings(llm_calls_per_minute=30)
    budget = LlmBudget()
    Llm(SPEC, settings, budget).ask_all(PROMPTS[:3], str)
    Llm(SPEC, settings.changed(llm_words=5), budget).ask_all(PROMPTS[:4], str)
    assert sorted(waits) == [0, 2, 4, 6]


def test_a_repeated_prompt_is_paid_once(server, run_settings):
    answers = Llm(SPEC, run_settings(llm_prices=PRICES)).ask_all(PROMPTS[:1] * 3, str)
    assert ([answer.value for answer in answers], len(server.chats)) == (["Number 0"] * 3, 1)
    assert sum((answer.usage for answer in answers), Usage()).cost == pytest.approx(CALL)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_budget_stops_a_run_and_the_next_goes_on(server, run_settings, concurrency):
    def run():
        settings = run_settings(llm_prices=PRICES, llm_budget=6.5 * CALL, llm_concurrency=concurrency)
        return Llm(SPEC, settings).ask_all(PROMPTS, str)

    with pytest.raises(BudgetError, match="run this again"):
        run()
    paid = len(server.chats)
    assert 7 <= paid < 7 + concurrency
    assert sum(answer.cached for answer in run()) == paid
    assert len(server.chats) == len(PROMPTS)


def test_all_models_of_a_run_share_the_budget(run_settings, cluster, demo):
    stack = Stack(run_settings(llm=SPEC, llm_prices=PRICES, llm_budget=CALL / 2), **cluster)
    stack.builder(demo).llm("A test").ask(PROMPTS[0], str)
    other = stack.changed(llm_depth=5).builder(demo).llm("A test")
    assert other.ask(PROMPTS[0], str).cached
    with pytest.raises(BudgetError):
        other.ask(PROMPTS[1], str)


def test_a_server_that_counts_no_tokens_still_meets_the_budget(server, run_settings):
    server.will(Raw(200, server.completion(Says("OK")) | {"usage": None}))
    with pytest.raises(BudgetError):
        Llm(SPEC, run_settings(llm_prices=PRICES, llm_budget=1e-6, llm_concurrency=1)).ask_all(PROMPTS, str)
    assert len(server.chats) == 1


def test_a_budget_needs_a_price(run_settings):
    with pytest.raises(UsageError, match="llm_prices"):
        Llm(SPEC, run_settings(llm_budget=1))
