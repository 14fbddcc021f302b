import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from esstack.core import Request, check_query
from esstack.core.annotations import Expansion, Subquery
from esstack.core.errors import UsageError
from esstack.core.settings import Settings
from esstack.models.llm.client import Llm
from esstack.models.llm.contracts import MALFORMED, TIME_OUT, TOO_LONG, Reply
from esstack.ranking.understanding.llm_rewriters import LLM_REWRITERS
from tests.asking.scripted import SPEC, USAGE


@pytest.fixture
def rewrite(model, tmp_path):
    def rewrite(names, reply, *queries, cache=False):
        model.reply = reply if callable(reply) else lambda _: reply
        requests = [Request(query, filters=("price<5",)) for query in queries]
        chosen = Settings(home=tmp_path, llm=SPEC, llm_rewrite=names, llm_cache=cache)
        for name in chosen.llm_rewrite:
            requests = LLM_REWRITERS[name](Llm(SPEC, chosen), "products").rewrite(requests)
        return requests

    return rewrite


def test_query2doc_expands_and_a_cached_reply_keeps_its_cost(rewrite, model):
    first, again = (
        rewrite("query2doc", "<think>hm</think>**Title:** A **soft**\ncouch.", "sofa", cache=True)[0]
        for _ in "12"
    )
    assert (first.text, first.find(Expansion), again.find(Expansion)) == (
        "sofa",
        "A soft couch.",
        "A soft couch.",
    )
    assert (len(model.prompts), again.rewrites[0].usage) == (1, USAGE)
    assert first.rewrites[0].cached_ms == 0 < again.rewrites[0].cached_ms


def test_rag_fusion_takes_three_new_queries_out_of_a_chatty_reply(rewrite):
    reply = (
        'Here they are:\n\n1. "Couch"\n2. SOFA?\n- couch\n3) 2.5 seat settee 80"\nQuery 4: divan\n5. bench'
    )
    assert rewrite("rag_fusion", reply, "sofa")[0].find_all(Subquery) == [
        "Couch",
        '2.5 seat settee 80"',
        "divan",
    ]


@pytest.mark.parametrize(
    ("reply", "parts"),
    [
        ("oak desk; oak chair", ("oak desk", "oak chair")),
        ("oak desk and chair", ()),
        ("oak desk", ()),
        ("red wool scarf; red wool gloves", ()),
    ],
)
def test_split_needs_two_parts_in_the_querys_words(rewrite, model, reply, parts):
    plain, compound = rewrite("split", reply, "sandals", "oak desk and chair")
    assert (plain.rewrites, len(model.prompts)) == ((), 1)
    assert (tuple(compound.find_all(Subquery)), compound.rewrites[0].fallback) == (parts, None)
    assert bool(compound.rewrites[0].note) == bool(parts)


@pytest.mark.parametrize("name", ["query2doc", "rag_fusion", "split"])
def test_a_failure_is_a_fallback_of_its_own_query(rewrite, model, name):
    model.room = 600

    def reply(prompt):
        return Reply(failure=TIME_OUT) if "slow" in prompt.user else "..." if "odd" in prompt.user else "a; b"

    requests = rewrite(name, reply, "slow, x", "long, " * 100, "odd, x", "a, b")
    assert [r.rewrites[0].fallback for r in requests] == [TIME_OUT, TOO_LONG, MALFORMED, None]
    assert not any(r.annotations for r in requests[:3])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(reply=st.text(st.one_of(st.characters(), st.sampled_from('ab;\n"'))))
def test_whatever_the_reply_the_query_stays_and_all_that_is_added_can_be_searched(rewrite, reply):
    (request,) = rewrite("query2doc, rag_fusion,split", reply, "a and b")
    assert (request.text, request.filters, len(request.rewrites)) == ("a and b", ("price<5",), 3)
    assert len(set(request.find_all(Subquery))) == len(request.find_all(Subquery))
    for text in request.annotations:
        check_query(text)
        assert text.isprintable()


def test_rewriters_need_a_model_and_a_known_name(stack, demo):
    with pytest.raises(UsageError, match="--llm"):
        stack.pipeline(demo, llm_rewrite="split")
    with pytest.raises(UsageError, match="rag_fusion"):
        Settings.load(llm_rewrite="hyde")
