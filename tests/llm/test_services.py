"""The stage, through each service's real client library, against a mock of that service."""

import traceback

import pytest

from esstack.core import Usage
from esstack.core.errors import ModelError, UsageError
from esstack.core.settings import Settings
from esstack.models.llm.window import estimate_tokens
from tests.support.llm_servers import DROP, HANG, INPUT_TOKENS, KEY, OUTPUT_TOKENS, MockOpenAi, Raw, Says
from tests.support.llm_stage import TITLES, llm_stage, rerank

INCOMING = ("p1", "p2", "p3")
SPENT = Usage(INPUT_TOKENS, OUTPUT_TOKENS)


def only(*kinds):
    return pytest.mark.parametrize("server", kinds, indirect=True)


def test_the_head_is_reordered_and_the_tail_kept(server, open_stage):
    step = rerank(open_stage(llm_depth=3), [*TITLES, "Garden hose"])
    assert step.ids == ("p2", "p3", "p1", "p4")
    assert step.scores == {"p2": 1, "p3": 0.5, "p1": 0}
    assert (step.fallback, step.usage, step.cached) == (None, SPENT, False)
    assert "Garden hose" not in str(server.chats)


def test_only_the_same_question_is_answered_from_the_cache(server, open_stage):
    rerank(open_stage())
    again = rerank(open_stage())
    assert (again.ids, again.usage, again.cached, len(server.chats)) == (("p2", "p3", "p1"), SPENT, True, 1)
    assert not rerank(open_stage(), query="brush").cached
    assert not rerank(open_stage(llm_context=2048)).cached
    other = type(server)()
    assert not rerank(open_stage(llm_url=other.url)).cached
    other.close()
    server.model = "another"
    assert not rerank(open_stage("another")).cached


@only("ollama")
@pytest.mark.parametrize("count", [0, 1])
def test_nothing_to_order_makes_no_call(server, open_stage, count):
    step = rerank(open_stage(), TITLES[:count])
    assert (step.ids, step.fallback, server.chats) == (INCOMING[:count], None, [])


@only("ollama")
def test_two_digit_markers_and_repeats_flashrank_33(server, open_stage):
    stage, titles = open_stage(llm_depth=11), [f"Bottle {number}" for number in range(11)]
    server.will(Says(" > ".join(f"[{n}]" for n in (11, *range(1, 11)))), Says("[3] > [3] > [99] > [0]"))
    assert rerank(stage, titles).ids[:2] == ("p11", "p1")
    step = rerank(stage, titles, "flask")
    assert (step.ids, step.fallback) == (tuple(f"p{n}" for n in range(1, 12)), "malformed reply")


@only("ollama")
@pytest.mark.parametrize("text", ["insulated steel bottle ", "真空断熱の水筒", "xq"])
def test_long_products_are_made_to_fit_ollama_17889(server, open_stage, text):
    server.will(Says(" > ".join(f"[{n}]" for n in range(20, 0, -1)), "length"))
    stage = open_stage(llm_depth=20, llm_words=1000)
    steps = [rerank(stage, [(text * 3000)[:3000]] * 20) for _ in range(2)]
    assert [(step.fallback, step.ids[0]) for step in steps] == [("reply cut off", "p1")] * 2
    first, _second = server.chats
    assert [first[name] for name in ("truncate", "shift", "think", "stream")] == [False] * 4
    sent = "".join(message["content"] for message in first["messages"])
    assert (
        3500 < estimate_tokens(sent) + first["options"]["num_predict"] < first["options"]["num_ctx"] == 4096
    )
    assert f"[20] {text}" in sent


@pytest.mark.parametrize(
    ("says", "reason"),
    [
        (Says("[2] > [1]"), "malformed reply"),
        (Says(None), "malformed reply"),
        (Says("[2] > [3] > [1]", "length"), "reply cut off"),
    ],
)
def test_a_bad_reply_falls_back_is_counted_and_is_not_cached(server, open_stage, says, reason):
    server.will(says, Says("[3] > [2] > [1]"))
    stage = open_stage()
    step = rerank(stage)
    assert (step.ids, step.scores, step.fallback, step.usage) == (INCOMING, {}, reason, SPENT)
    assert rerank(stage).ids == INCOMING[::-1]


@only("anthropic", "openai")
def test_a_refusal_falls_back(server, open_stage):
    server.will(Says(None, "refusal"))
    assert rerank(open_stage()).fallback == "refused"


@pytest.mark.parametrize(
    ("status", "message", "reason"),
    [
        (429, "Slow down", "HTTP 429"),
        (529, "Overloaded", "HTTP 529"),
        (400, "the input length exceeds the context length", "prompt too long"),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", "prompt too long"),
    ],
)
def test_an_error_of_one_call_falls_back(server, open_stage, status, message, reason):
    server.will(server.error(status, message))
    step = rerank(open_stage())
    assert (step.ids, step.fallback) == (INCOMING, reason)


@only("anthropic", "openai")
def test_the_sdk_retries_first(server, open_stage):
    server.will(server.error(429, "Slow down"), Says("[3] > [2] > [1]"))
    assert rerank(open_stage()).ids == INCOMING[::-1]


@pytest.mark.parametrize(("fault", "reason"), [(HANG, "time-out"), (DROP, "connection lost")])
def test_no_reply_falls_back(server, open_stage, monkeypatch, fault, reason):
    if server.kind != "ollama":
        monkeypatch.setattr(f"{server.kind}._base_client.INITIAL_RETRY_DELAY", 0)
    server.will(fault)
    assert rerank(open_stage(llm_timeout=1 if fault == HANG else 60)).fallback == reason


def test_a_wrong_model_or_address_fails_before_any_query(server, open_stage):
    with pytest.raises(ModelError, match="no model 'rankr'"):
        open_stage("rankr")
    server.close()
    with pytest.raises(ModelError, match="Cannot reach"):
        open_stage()
    assert not server.chats


def test_a_wrong_key_fails_before_any_query_and_is_not_shown(server, open_stage):
    server.key = "another"
    with pytest.raises(ModelError, match=f"{server.kind.upper()}_API_KEY") as raised:
        open_stage()
    assert KEY not in "".join(traceback.format_exception(raised.value))


def test_the_same_faults_stop_a_run_later(server, open_stage):
    stage = open_stage()
    for answer, message in [
        (server.error(401, "Revoked"), "rejected the key"),
        (server.error(403, f"{KEY} may not"), r"\*\*\* may not"),
        (server.error(404, "Gone"), "no model"),
        (server.error(429, "insufficient_quota"), "insufficient_quota"),
        (Raw(200, "<html>Sign in</html>"), "not in that API's format"),
    ]:
        server.will(answer)
        with pytest.raises(ModelError, match=message):
            rerank(stage)
    server.close()
    with pytest.raises(ModelError, match="Cannot reach"):
        rerank(stage)


def test_a_redirect_is_not_followed(server, open_stage):
    elsewhere = MockOpenAi()
    server.will(Raw(307, "", {"location": elsewhere.url}))
    with pytest.raises(ModelError, match="307"):
        rerank(open_stage())
    elsewhere.close()
    assert not elsewhere.headers


def test_a_server_named_by_its_variable_needs_no_key(server, open_stage, monkeypatch):
    variable = "OLLAMA_HOST" if server.kind == "ollama" else f"{server.kind.upper()}_BASE_URL"
    monkeypatch.setenv(
        variable, server.url.removeprefix("http://") if server.kind == "ollama" else server.url
    )
    monkeypatch.delenv(f"{server.kind.upper()}_API_KEY")
    server.key = None
    assert rerank(open_stage(llm_url=None)).ids == ("p2", "p3", "p1")


@only("anthropic", "openai")
def test_the_providers_own_service_needs_a_key(server, open_stage, monkeypatch):
    monkeypatch.setattr(f"esstack.models.llm.{server.kind}_chat.HOME_URL", server.url)
    monkeypatch.delenv(f"{server.kind.upper()}_API_KEY")
    with pytest.raises(UsageError, match="needs a key"):
        open_stage(llm_url=None)
    assert not server.headers


def test_a_broken_key_or_url_is_refused_unquoted(server, open_stage, monkeypatch):
    with pytest.raises(UsageError, match="llm_url"):
        open_stage(llm_url="http://127.0.0.1:port")
    monkeypatch.setenv(f"{server.kind.upper()}_API_KEY", f"{KEY}\nsecond line")
    with pytest.raises(UsageError, match="characters that no key has"):
        open_stage()


@only("anthropic", "openai")
def test_a_server_without_a_model_look_up_works(server, open_stage):
    server.look_up = Raw(404, "404 page not found")
    assert rerank(open_stage()).fallback is None


@only("openai")
def test_a_reasoning_model_gets_the_parameters_that_it_takes(server, open_stage):
    server.reasons = True
    stage = open_stage()
    assert rerank(stage).fallback is None
    calls = len(server.headers)
    assert rerank(stage, query="flask").fallback is None
    assert len(server.headers) == calls + 1


@only("openai")
def test_a_reasoning_model_that_runs_out_of_tokens_is_cut_off_and_stops_nothing(server, open_stage):
    server.reasons, server.model = True, "unlisted"
    stage = open_stage("unlisted")
    assert rerank(stage).fallback is None
    server.thinks_for = 5000
    assert rerank(stage, query="flask").fallback == "reply cut off"


@only("anthropic", "openai")
def test_a_context_whose_quarter_is_more_than_the_model_writes_stops_the_run(server, open_stage):
    with pytest.raises(ModelError, match=r"16384.*Lower llm_context"):
        rerank(open_stage(llm_context=128_000))


@only("ollama")
def test_a_model_that_cannot_load_or_hold_the_list_fails_at_once(server, open_stage):
    server.context_length = 512
    with pytest.raises(UsageError, match="Lower llm_depth"):
        open_stage(llm_depth=50)
    server.load = server.error(500, "model requires more system memory")
    with pytest.raises(ModelError, match="more system memory"):
        open_stage()


@pytest.mark.parametrize("spec", ["qwen3", "qwen3:4b", "ollama:", "openai: "])
def test_a_wrong_spec_shows_the_right_form(spec, tmp_path):
    with pytest.raises(UsageError, match="ollama:"):
        llm_stage(Settings(home=tmp_path, llm=spec))
