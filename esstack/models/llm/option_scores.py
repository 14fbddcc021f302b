"""How likely a local model finds each option of a choice, for a batch of prompts in one pass."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

Tokens = tuple[int, ...]


def telling_starts(options: Sequence[Tokens]) -> list[Tokens]:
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
    shares = len(texts) > 1 and not model._is_stateful  # A recurrent state cannot be resumed in bulk.
    shared, past = _shared([text[:-1] for text in texts]) if shares else 0, None
    if shared:
        past = model(_padded(model, [texts[0][:shared]]), use_cache=True, logits_to_keep=1).past_key_values
        past.reorder_cache(torch.zeros(len(texts), dtype=torch.long, device=model.device))
    rests = [text[shared:] for text in texts]
    longest = max(map(len, rests))
    from_end = [len(rest) - 1 - longest for rest in rests]
    logits: torch.Tensor = model(
        _padded(model, rests), past_key_values=past, logits_to_keep=-min(from_end)
    ).logits
    return logits[range(len(rows)), from_end]


def _shared(texts: Sequence[Tokens]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))))


def _padded(model: Any, rows: Sequence[Tokens]) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(model.device)
