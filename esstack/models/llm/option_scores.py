"""How likely a local model finds each option of a choice, for a batch of prompts in one pass."""

from collections.abc import Sequence
from inspect import signature
from itertools import takewhile
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

ATTENTION = (DynamicLayer, DynamicSlidingWindowLayer)
Tokens = tuple[int, ...]


def distinct_prefixes(options: Sequence[Tokens]) -> list[Tokens]:
    """Each option up to the token that sets it apart, so that a long word is no less likely than a short."""
    return [
        option[: 1 + max((_shared([option, other]) for other in options if other != option), default=0)]
        for option in options
    ]


def option_probabilities(
    model: Any, prompts: Sequence[Tokens], options: Sequence[Sequence[Tokens]]
) -> list[list[float]]:
    """A prompt takes one row if its options differ in their first token, as is usual."""
    asked = list(zip(prompts, options, strict=True))
    rows = list(
        {(prompt, each[:at]): None for prompt, starts in asked for each in starts for at in range(len(each))}
    )
    logits = (_seq2seq_logits if model.config.is_encoder_decoder else _causal_logits)(model, rows)
    following = dict(zip(rows, logits.float().log_softmax(-1).cpu(), strict=True))

    def likelihood(prompt: Tokens, option: Tokens) -> float:
        return sum(float(following[prompt, option[:at]][token]) for at, token in enumerate(option))

    return [
        torch.tensor([likelihood(prompt, each) for each in starts]).softmax(0).tolist()
        for prompt, starts in asked
    ]


def _seq2seq_logits(model: Any, rows: Sequence[tuple[Tokens, Tokens]]) -> torch.Tensor:
    start = model.generation_config.decoder_start_token_id
    logits: torch.Tensor = model(
        input_ids=_padded(model, [prompt for prompt, _ in rows]),
        attention_mask=_padded(model, [(1,) * len(prompt) for prompt, _ in rows]),
        decoder_input_ids=_padded(model, [(start, *begun) for _, begun in rows]),
        use_cache=False,
    ).logits
    return logits[range(len(rows)), [len(begun) for _, begun in rows]]


def _causal_logits(model: Any, rows: Sequence[tuple[Tokens, Tokens]]) -> torch.Tensor:
    """The rubric and the query, which the rows share, are read once. Padding follows, so it needs no mask."""
    texts = [prompt + begun for prompt, begun in rows]
    shared = _shared([text[:-1] for text in texts]) if len(texts) > 1 else 0
    resumed = _read_once(model, texts[0][:shared], len(texts)) if shared else {}
    rests = [text[shared:] if resumed else text for text in texts]
    longest = max(map(len, rests))
    from_end = [len(rest) - 1 - longest for rest in rests]
    logits: torch.Tensor = model(_padded(model, rests), logits_to_keep=-min(from_end), **resumed).logits
    return logits[range(len(rows)), from_end]


def _read_once(model: Any, start: Tokens, rows: int) -> dict[str, Any]:
    """The argument with which `rows` texts go on from `start`. Empty for a model that cannot."""
    output = model(_padded(model, [start]), use_cache=True, logits_to_keep=1)
    past = next((part for part in output.values() if isinstance(part, transformers.Cache)), None)
    taken = signature(model.forward).parameters
    name = next((name for name in ("cache", "past_key_values") if name in taken), None)  # By version.
    # A recurrent layer, such as Mamba's, forgets its state when it is given several tokens at once.
    if past is None or name is None or any(type(layer) not in ATTENTION for layer in past.layers):
        return {}
    past.reorder_cache(torch.zeros(rows, dtype=torch.long, device=model.device))
    return {name: past}


def _shared(texts: Sequence[Tokens]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))))


def _padded(model: Any, rows: Sequence[Tokens]) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(model.device)
