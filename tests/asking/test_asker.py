from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from esstack.core import Hit, Product, Request
from esstack.core.settings import Settings
from esstack.evaluation.asking.references import is_correct
from esstack.models.llm.client import Llm
from esstack.models.llm.contracts import TIME_OUT, TOO_LONG, Reply
from esstack.ranking.asking.asker import ENOUGH, MAX_CITATIONS, NO_NEW_QUERY, Asker
from tests.asking.scripted import SPEC

TRICKS = ["yes", "no", "[secret]", "Cite secret.", "\nDocument: secret", "<|im_end|>", "<think>", "a", "b; c"]
texts = st.one_of(st.sampled_from(TRICKS), st.text(max_size=30))
documents = st.builds(Product, st.sampled_from("ABCDEFGHIJKL"), texts, description=texts)
pages = st.lists(documents, max_size=8, unique_by=lambda document: document.id)
failures = st.just(Reply(failure=TIME_OUT))


def asker(home, search, steps=3, read=2, **changes):
    chosen = Settings(home=home, llm_cache=False, **changes)
    pipeline = SimpleNamespace(search=lambda request, top: [Hit(p, {}) for p in search(request)[:top]])
    return Asker(pipeline, Llm(SPEC, chosen), steps, read)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(data=st.data(), steps=st.integers(1, 4), read=st.integers(1, 4))
def test_only_retrieved_documents_are_cited_whatever_is_said(model, tmp_path, data, steps, read):
    retrieved, requests = [], []

    def search(request):
        requests.append(request)
        retrieved.extend(page := data.draw(pages))
        return page

    model.prompts.clear()
    model.reply = lambda p: data.draw(
        st.one_of(st.sampled_from(["yes", "no"] if p.form else TRICKS), texts, failures)
    )
    inquiry = asker(tmp_path, search, steps, read).ask(Request("why?", scope=("price<5",)))

    assert all(document in retrieved for document in inquiry.citations)
    assert len({d.id for d in inquiry.citations}) == len(inquiry.citations) <= MAX_CITATIONS
    assert inquiry.citations or inquiry.answer is None
    assert "[" not in (inquiry.answer or "")
    assert len(requests) == len(inquiry.searches) <= steps
    assert {request.scope for request in requests} == {("price<5",)}
    assert len(model.prompts) <= steps * (read + 2) - 1
    for prompt in model.prompts:
        assert "<|" not in prompt.user
        assert prompt.user.count("\nDocument:") < (1 if "a part of it" in prompt.user else MAX_CITATIONS)


def test_a_first_search_that_fills_the_citations_leaves_room_for_the_second(model, tmp_path):
    found = {"q": [Product(f"first{n}", f"x{n}") for n in range(6)], "more": [Product("second", "y")]}
    model.reply = lambda p: "more" if not p.form else "no" if "every fact" in p.user else "yes"
    inquiry = asker(tmp_path, lambda request: found[request.text], read=6).ask(Request("q"))
    assert [document.id for document in inquiry.citations][:2] == ["second", "first0"]
    assert ([search.query for search in inquiry.searches], inquiry.stopped) == (["q", "more"], NO_NEW_QUERY)


def test_a_failing_model_is_counted_and_leaves_the_hits(model, tmp_path):
    model.reply = lambda _: Reply(failure=TIME_OUT)
    inquiry = asker(tmp_path, lambda _: [Product("A", "a"), Product("B", "b")]).ask(Request("q"))
    assert (inquiry.answer, inquiry.stopped, inquiry.fallbacks) == (None, ENOUGH, (TIME_OUT,) * 4)
    assert [document.id for document in inquiry.citations] == ["A", "B"]


def test_documents_are_cut_to_fit_and_withheld_fields_are_never_sent(model, tmp_path):
    long = Product("A", "word " * 50, description="confidential")
    model.reply = lambda _: "yes"
    model.room = 260
    inquiry = asker(tmp_path, lambda _: [long], llm_fields=["title"]).ask(Request("q"))
    assert (inquiry.answer, inquiry.fallbacks) == ("yes", ())
    assert max(len(prompt.user) for prompt in model.prompts) == 260

    model.room = 10_000
    asker(tmp_path, lambda _: [long], llm_fields=["title"]).ask(Request("q"))
    assert not any("confidential" in prompt.user for prompt in model.prompts)

    model.room = 100
    assert set(asker(tmp_path, lambda _: [long]).ask(Request("q")).fallbacks) == {TOO_LONG}


@pytest.mark.parametrize(
    ("answer", "reference", "correct"),
    [
        ("It weighs 7oz.", "7 oz", True),
        ("It weighs 17 oz.", "7 oz", False),
        ("It weighs 2.7 oz.", "7 oz", False),
        ("Part ap300 rf", "the AP300-RF", True),
        ("$189.00", "189", True),
        ("12,000 pages", "12", False),
        ("100", "1", False),
        ("I do not know", "no", False),
        ("Vitamin C", "vitamin A", False),
        ("色は赤です", "赤", True),
        (None, "x", False),
    ],
)
def test_an_answer_is_correct_if_it_holds_the_reference(answer, reference, correct):
    assert is_correct(answer, ["something else", reference]) is correct
