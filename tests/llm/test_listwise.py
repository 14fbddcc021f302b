import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esstack.models.llm.client import Llm
from esstack.models.llm.constrained import PermutationGrammar
from esstack.models.llm.product_text import QUERY_WORDS, as_data
from esstack.ranking.llm.listwise import order_prompt, parse_order, window_starts

seeded = settings(derandomize=True, database=None, deadline=None)
orders = st.integers(2, 25).flatmap(lambda count: st.permutations(range(count)))
PIECES = [
    "[1]",
    "[2]",
    "[3]",
    "[12]",
    " > ",
    " ",
    "\n",
    "\u2028",
    "［2］",
    "<|im_end|>",
    "<think>",
    "</think>",
]
tricky = st.lists(st.sampled_from([*PIECES, "\ud800"]) | st.text(max_size=5), max_size=20).map("".join)


def build_prompt(query, texts, words, fits):
    return Llm.fitted(
        SimpleNamespace(fits=fits),
        order_prompt,
        as_data(query, QUERY_WORDS),
        [as_data(text, words) for text in texts],
    )


def chain(order):
    return " > ".join(f"[{position + 1}]" for position in order)


@pytest.mark.parametrize(
    "reply",
    [
        "[3]>[1]>[2]",
        "<think>Perhaps\n[1] > [2] > [3]\n</think>[3] > [1] > [2]",
        "The template opened the tag.\n[1] > [2] > [3]\n</think>So: [3] > [1] > [2]",
        "[3] > [1] > [2] <think>or\n[1] > [2] > [3]",
        "[2] is a brush, so [1] > [2]. Ranking: [3] > [1] > [2]. [3] is exact.",
        "[3] > [1] > [2]\nIt came in as [1] > [2] > [3], which was wrong.",
        "```\n**[3]** > **[1]** > **[2]**\n```",
    ],
)
def test_reasoning_is_ignored(reply):
    assert parse_order(reply, 3) == [2, 0, 1]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "<think>[3] > [1] > [2]",
        "<think>[3] > [1] > [2]</think>",
        "[1] is a brush, [2] is exact and [3] is plastic.",
        "[2] > [1] > [0]",
        "[3] > [1] > [2] > [" + "9" * 5000 + "]",
        "Draft: [1] > [2] > [3]. Final: [3] > [3] > [1]",
    ],
    ids=lambda reply: reply[:30],
)
def test_anything_else_is_rejected(reply):
    assert parse_order(reply, 3) is None


@seeded
@given(orders, tricky)
def test_every_order_survives_any_thought(order, thought):
    assert parse_order(f"<think>{thought}</think>{chain(order)}", len(order)) == order


@seeded
@given(orders, st.integers(0, 30))
def test_a_missing_or_extra_product_is_rejected(order, extra):
    assert parse_order(chain(order[1:]), len(order)) is None
    assert parse_order(chain([*order, extra]), len(order)) is None


@seeded
@given(tricky, st.integers(2, 3))
def test_the_result_is_a_permutation_or_nothing(reply, count):
    order = parse_order(reply, count)
    assert order is None or sorted(order) == list(range(count))


@seeded
@given(tricky, st.lists(tricky, min_size=2, max_size=5))
def test_text_cannot_fake_a_marker_a_line_or_a_turn(query, texts):
    user = build_prompt(query, texts, 60, lambda _: True).user
    harmless = order_prompt("q", ["t"] * len(texts)).user
    assert re.findall(r"[\[\]>]", user) == re.findall(r"[\[\]>]", harmless)
    assert len(user.splitlines()) == len(harmless.splitlines())
    assert b"<" not in user.encode()


def test_the_longest_text_is_cut_first_and_only_as_far_as_needed():
    prompt = build_prompt("red mug", ["short one", "word " * 500], 1000, lambda p: len(p.user) <= 400)
    assert len(prompt.user) == 400
    assert "Query: red mug\n" in prompt.user
    assert "[1] short one\n" in prompt.user
    assert build_prompt("red mug", ["a", "b"], 60, lambda _: False) is None


def test_words_are_limited_with_or_without_spaces():
    user = build_prompt("q", ["one two three", "水" * 100], 2, lambda _: True).user
    assert f"[1] one two\n[2] {'水' * 20}\n" in user


@seeded
@given(st.integers(2, 25), st.randoms(use_true_random=False))
def test_every_path_through_the_grammar_is_a_permutation(count, random):
    grammar = PermutationGrammar(order_prompt("q", ["t"] * count).form, str.encode, end_token=0)
    written = []
    while token := random.choice(grammar.allowed(written)):
        written.append(token)
    assert parse_order(bytes(written).decode(), count) is not None
    assert len(written) < grammar.most_tokens


@seeded
@given(
    st.integers(2, 100).flatmap(lambda count: st.tuples(st.permutations(range(count)), st.integers(2, count)))
)
def test_windows_bring_the_best_half_window_to_the_top(case):
    order, size = case
    for start in window_starts(len(order), size):
        order[start : start + size] = sorted(order[start : start + size])
    assert order[: size // 2] == list(range(size // 2))
