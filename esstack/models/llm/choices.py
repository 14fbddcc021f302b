"""A `Choice` as a server takes it, a JSON schema, and the way back from its reply."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from esstack.models.llm.contracts import MALFORMED, Choice, Prompt, Reply
from esstack.models.llm.thoughts import without_thoughts

TOP_TOKENS = 20  # The most alternatives that Ollama and OpenAI report.
WRAPPER_TOKENS = 32  # The braces, names and white space around a choice.
DECORATION = re.compile(r"^[\s`*]*(?:json\s)?|[\s`*.]+$")


def schema_of(prompt: Prompt) -> dict[str, Any] | None:
    if not isinstance(prompt.form, Choice):
        return None
    # The reasoning comes first, or it would only excuse an answer that is already given.
    properties: dict[str, Any] = {"reasoning": {"type": "string"}} if prompt.form.reasoning_tokens else {}
    properties["answer"] = {"type": "string", "enum": list(prompt.form.options)}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def unwrapped(prompt: Prompt, reply: Reply, logprobs: Sequence[Any] | None = None) -> Reply:
    """The bare option. A server that ignores the schema may still name one and nothing else."""
    if reply.failure or not isinstance(prompt.form, Choice):
        return reply
    answer: Any = DECORATION.sub("", without_thoughts(reply.text))
    trace = ""
    try:
        answer = json.loads(answer)
    except (ValueError, RecursionError):
        trace, _, answer = answer.rpartition("\n")
        answer = DECORATION.sub("", answer.rpartition(":")[2])
    if isinstance(answer, dict):
        answer, trace = answer.get("answer"), str(answer.get("reasoning", ""))
    options = prompt.form.options
    named = [option for option in options if option.casefold() == str(answer).casefold()]
    if not named:
        return replace(reply, failure=MALFORMED)
    option = answer if answer in named else named[0]
    probabilities = _probabilities(options, option, logprobs or ())
    return replace(reply, text=option, probabilities=probabilities, trace=trace.strip())


def _probabilities(options: Sequence[str], chosen: str, tokens: Sequence[Any]) -> dict[str, float]:
    """From the alternatives to the token in which the answer begins. Empty if they do not tell."""
    start = "".join(token.token for token in tokens).rfind(chosen)
    if start < 0:
        return {}
    ends = accumulate(len(token.token) for token in tokens)
    first, end = next((token, end) for token, end in zip(tokens, ends, strict=True) if end > start)
    lead = first.token[: len(first.token) - (end - start)]

    def begun_by(token: str) -> list[str]:
        begun = token.removeprefix(lead).strip().casefold()
        return [option for option in options if begun and f'{option}"}}'.casefold().startswith(begun)]

    if begun_by(first.token) != [chosen]:
        return {}
    shares = dict.fromkeys(options, 0.0)
    for token, logprob in {each.token: each.logprob for each in (first, *(first.top_logprobs or ()))}.items():
        if len(meant := begun_by(token)) == 1:
            shares[meant[0]] += math.exp(logprob)
    total = sum(shares.values())
    return {option: share / total for option, share in shares.items()} if total > 0 else {}
