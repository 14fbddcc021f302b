"""The listwise prompt, which asks for one order of all products, and the parser of its reply."""

import re
from collections.abc import Sequence

from esstack.models.llm.contracts import Permutation, Prompt
from esstack.models.llm.thoughts import without_thoughts
from esstack.ranking.llm.method import GRADES, rubric

RUBRIC = rubric("You rank products for a shop's search engine, in this order:", list(GRADES))
SEPARATOR = " > "
CHAIN = re.compile(r"\[[0-9]+\](?:\s*>\s*\[[0-9]+\])*")
EMPHASIS = str.maketrans("", "", "*`")


def order_prompt(query: str, texts: Sequence[str]) -> Prompt:
    markers = tuple(f"[{number}]" for number in range(1, len(texts) + 1))
    products = "\n".join(f"{marker} {text}" for marker, text in zip(markers, texts, strict=True))
    user = (
        f"Query: {query}\n\nProducts:\n{products}\n\nQuery: {query}\n"
        f"Rank all {len(texts)} products, best first. Reply only with their numbers on one line, "
        # Small models copy the example, so it must be one that harms nothing.
        "each once, for example: [1] > [2] > ..."
    )
    return Prompt(RUBRIC, user, len(SEPARATOR.join(markers)) + 1, Permutation(markers, SEPARATOR))


def parse_order(reply: str, count: int) -> list[int] | None:
    """The products' positions from 0, best first, or None unless the answer is a full permutation.

    The answer is the last chain that is long enough; one with a line to itself beats those inside prose.
    """
    text = without_thoughts(reply).translate(EMPHASIS)
    chains = [chain for chain in CHAIN.findall(text) if chain.count("[") >= count]
    lines = {line.strip().removesuffix(".") for line in text.splitlines()}
    candidates = [chain for chain in chains if chain in lines] or chains
    numbers = re.findall(r"[0-9]+", candidates[-1]) if candidates else []
    if sorted(numbers) != sorted(str(number) for number in range(1, count + 1)):
        return None
    return [int(number) - 1 for number in numbers]
