"""A token budget is for the text. What a prompt or a chat template puts around it comes on top."""

from collections.abc import Sequence
from typing import Any


def added_tokens(model: Any, prompt: str, *, paired: bool = False) -> int:
    """How many tokens a sentence-transformers model reads beyond what its tokenizer alone would give."""
    if model.transformers_model is None:
        return 0
    sample = ("a", "a") if paired else ("a",)
    as_it_is = {"text": {"padding": False, "truncation": False}}
    whole = model.preprocess([sample] if paired else [*sample], prompt=prompt, processing_kwargs=as_it_is)
    return max(0, int(whole["input_ids"].numel()) - len(model.tokenizer(*sample)["input_ids"]))


def cut_pairs(tokenizer: Any, query: str, texts: Sequence[str], tokens: int) -> list[tuple[str, str]]:
    """Each pair as far as `tokens` reach, with the longer side cut first."""
    pairs = tokenizer([query] * len(texts), list(texts), truncation=True, max_length=tokens).encodings
    return [
        (query[: _end(pair, side=0)], text[: _end(pair, side=1)])
        for text, pair in zip(texts, pairs, strict=True)
    ]


def _end(pair: Any, side: int) -> int:
    spans = zip(pair.offsets, pair.sequence_ids, strict=True)
    return max((end for (_, end), part in spans if part == side), default=0)


def default_prompt(model: Any) -> str:
    """What the model puts before its input when no prompt is named."""
    return model.prompts.get(model.default_prompt_name) or ""
