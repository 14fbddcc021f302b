"""Grades, reasoning, windows and shuffles, through each service's client library against a mock."""

import json
import math
import re
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from esstack.core import Product, Ranking, Request, Step
from esstack.core.errors import UsageError
from esstack.models.llm.choices import unwrapped
from esstack.models.llm.contracts import Choice, Prompt, Reply
from esstack.ranking.llm.method import GRADES
from tests.llm.test_listwise import tricky
from tests.llm.test_services import only
from tests.support.llm_servers import Says
from tests.support.llm_stage import rerank

RIGHT = {"brush": "Complement", "Steel": "Exact", "Plastic": "Substitute"}


def asked(body):
    return body["messages"][-1]["content"]


def grades(body, **more):
    grade = next(grade for word, grade in RIGHT.items() if word in asked(body))
    return Says(json.dumps(more | {"answer": grade}))


def token(text, **alternatives):
    top = [{"token": other, "logprob": math.log(share)} for other, share in alternatives.items()]
    return {"token": text, "logprob": math.log(alternatives.get(text, 1)), "top_logprobs": top}


def sorts_by_number(body):
    listed = re.findall(r"^(\[\d+\]) Bottle (\d+)", asked(body), re.MULTILINE)
    return Says(" > ".join(marker for marker, number in sorted(listed, key=lambda item: -int(item[1]))))


@only("ollama")
def test_gpt_oss_is_left_to_think_a_little_or_it_gives_no_grade(server, open_stage):
    server.architecture = "gptoss"
    server.will(grades)
    assert rerank(open_stage(llm_method="graded")).fallback is None


def test_each_product_is_graded_under_a_schema(server, open_stage):
    server.will(grades)
    step = rerank(open_stage(llm_method="graded", llm_blend=1))
    assert (step.ids, step.fallback, len(server.chats)) == (("p2", "p3", "p1"), None, 3)
    assert step.scores == pytest.approx({"p2": 1, "p3": 2 / 3, "p1": 1 / 3})
    chat = server.chats[0]
    match server.kind:
        case "ollama":
            answer = chat["format"]
        case "openai":
            answer = chat["response_format"]["json_schema"]["schema"]["properties"]["answer"]
        case _:
            answer = chat["output_config"]["format"]["schema"]["properties"]["answer"]
    assert answer["enum"] == list(GRADES)


@only("ollama", "openai")
def test_probabilities_give_an_expected_grade_and_are_cached(server, open_stage):
    said = [token('{"answer": "'), token("Ex", Ex=0.3, exact=0.1, Ir=0.4, The=0.2), token('act"}')]
    server.will(Says('{"answer": "Exact"}', logprobs=said))
    first, again = (rerank(open_stage(llm_method="graded", llm_blend=1)) for _ in range(2))
    assert first.scores == again.scores == pytest.approx(dict.fromkeys(("p1", "p2", "p3"), 0.5))
    assert (first.ids, again.cached) == (("p1", "p2", "p3"), True)


def test_a_token_that_begins_two_options_gives_no_probabilities():
    said = [SimpleNamespace(token=text, logprob=-0.1, top_logprobs=None) for text in ('"', "Re", 'd"')]
    reply = unwrapped(Prompt("", "", 1, Choice(("Red", "Real"))), Reply('"Red"'), said)
    assert (reply.text, reply.probabilities) == ("Red", {})


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("exact.", "Exact"),
        ('```json\n{"answer": "Exact"}\n```', "Exact"),
        ("<think>Irrelevant</think>It is steel.\n**Grade:** Exact", "Exact"),
        ("Not Exact", None),
        ('{"answer": ["Exact"]}', None),
        ("[" * 100_000, None),
        ("", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_server_that_ignores_the_schema(said, meant):
    reply = unwrapped(Prompt("", "", 1, Choice(tuple(GRADES))), Reply(said))
    assert (None if reply.failure else reply.text) == meant


@only("openai")
def test_models_without_probabilities_or_schemas_still_grade(server, open_stage):
    refusal = server.error(400, "This response_format type is unavailable now")
    server.reasons = True
    server.will(lambda body: refusal if "response_format" in body else grades(body))
    assert rerank(open_stage(llm_method="graded")).ids == ("p2", "p3", "p1")


def test_the_trace_reaches_the_hit(server, open_stage):
    server.will(lambda body: grades(body, reasoning=f"About {asked(body).splitlines()[1]}"))
    for _ in range(2):
        hit = Ranking((rerank(open_stage(llm_method="reasoned")),)).hits()[0].to_json()
        assert (hit["id"], hit["trace"]) == ("p2", "About Product: Steel water bottle, 750 ml")
    assert len(server.chats) == 3
    assert re.search(r'"properties": {"reasoning": .*"answer"', json.dumps(server.chats[0]))


@only("ollama")
def test_a_product_without_a_grade_keeps_its_place_and_is_reported(server, open_stage):
    server.will(lambda body: Says("Hm") if "Steel" in asked(body) else grades(body))
    step = rerank(open_stage(llm_method="graded", llm_blend=1))
    assert (step.ids, step.fallback) == (("p3", "p2", "p1"), "malformed reply (in part)")


@only("ollama")
def test_the_incoming_order_has_the_rest_of_the_blend(server, open_stage):
    server.will(grades)
    orders = [rerank(open_stage(llm_method="graded", llm_blend=share)).ids for share in (0, 0.6, 1)]
    assert orders == [("p1", "p2", "p3"), ("p2", "p1", "p3"), ("p2", "p3", "p1")]


@only("ollama")
def test_windows_lift_the_last_product_to_the_top(server, open_stage):
    server.will(sorts_by_number)
    step = rerank(open_stage(llm_depth=11, llm_window=4), [f"Bottle {n}" for n in range(1, 13)])
    assert (step.ids[:2], step.ids[-1], step.fallback, len(server.chats)) == (("p11", "p10"), "p12", None, 5)


@only("ollama")
def test_shuffles_outvote_a_liking_for_the_first_place(server, open_stage):
    def biased(body):
        others = [marker for marker in sorts_by_number(body).text.split(" > ") if marker != "[1]"]
        return Says(" > ".join(["[1]", *others]))

    server.will(biased)
    titles = [f"Bottle {n}" for n in range(1, 7)]
    assert rerank(open_stage(), titles).ids[0] == "p1"
    assert rerank(open_stage(llm_shuffles=8), titles).ids[0] == "p6"
    assert rerank(open_stage(llm_shuffles=8), titles).cached


@only("ollama")
def test_a_failed_shuffle_leaves_no_random_order(server, open_stage):
    server.will(Says("No"))
    step = rerank(open_stage(llm_shuffles=5), [f"Bottle {n}" for n in range(8)])
    assert (step.ids, step.fallback) == (tuple(f"p{n}" for n in range(1, 9)), "malformed reply")


@only("ollama")
def test_shuffles_move_the_grades_in_the_rubric(server, open_stage):
    server.will(grades)
    assert rerank(open_stage(llm_method="graded", llm_shuffles=3)).ids == ("p2", "p3", "p1")
    assert len({chat["messages"][0]["content"] for chat in server.chats}) > 1


@only("ollama")
@pytest.mark.parametrize("method", ["graded", "reasoned", "listwise"])
def test_no_text_or_reply_adds_drops_or_repeats_a_product(server, open_stage, method):
    stage = open_stage(llm_method=method, llm_window=3, llm_depth=5, llm_shuffles=1, llm_cache=False)
    good = st.sampled_from(['"Exact"', '{"answer": "Irrelevant"}', "[3] > [1] > [2]", "[2] > [1]"])

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=15,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(tricky, min_size=2, max_size=6), st.lists(good | tricky, min_size=1))
    def holds(titles, replies):
        server.will(lambda body: Says(replies[len(asked(body)) % len(replies)]))
        assert sorted(rerank(stage, titles).ids) == [f"p{n}" for n in range(1, len(titles) + 1)]

    holds()


@only("ollama")
@pytest.mark.parametrize("method", ["graded", "reasoned", "listwise"])
@pytest.mark.parametrize("style", ["plain", "reference"])
def test_only_the_allowed_fields_leave(server, open_stage, method, style):
    hidden = dict.fromkeys(("color", "category", "bullets", "description"), "SECRET")
    products = {
        id: Product(id, f"Mug {n}", "Acme", attributes={"cost": "SECRET"}, **hidden)
        for n, id in enumerate(["SECRET1", "SECRET2"])
    }
    stage = open_stage(llm_method=method, text_style=style, llm_fields="title,brand")
    stage.rerank([Request("mug")], [Ranking((Step("hybrid", tuple(products)),), products)])
    assert "Acme" in str(server.chats)
    assert "SECRET" not in str(server.chats)


@only("ollama")
def test_an_unknown_method_is_refused(open_stage):
    with pytest.raises(UsageError, match="none of: graded"):
        open_stage(llm_method="pairwise")
