"""From text to the summed embeddings that a graph takes."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tokenizers import Tokenizer

from esstack.models.info import Floats

TOKENIZER_FILE = "tokenizer.json"
TABLES = ("word", "position", "token_type")
# Tokenising is cut short too. English runs at four to five characters a token; a text that turns out to
# have fewer tokens than it may use is read again whole.
CHARACTERS_PER_TOKEN = 7
PADDING = -1e4
# The tables are mapped, not read: a multilingual vocabulary takes 400 MB, and a catalogue uses little of it.
# But Windows cannot delete a mapped file, as training must.
MMAP_MODE: Literal["r"] | None = None if sys.platform == "win32" else "r"


@dataclass(frozen=True)
class SpecialTokens:
    """The special tokens around one text, or around a query and a text."""

    start: list[int]
    middle: list[int]
    end: list[int]
    second_type: int


@dataclass(frozen=True, slots=True)
class Row:
    ids: list[int]
    second_starts_at: int


class Inputs:
    def __init__(self, folder: Path, template: SpecialTokens) -> None:
        self._template = template
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a product is text.
        self._words, positions, types = (
            np.asarray(np.load(folder / f"{table}.npy", mmap_mode=MMAP_MODE)) for table in TABLES
        )
        self._first_positions = positions + types[0]
        self._second_positions = positions + types[template.second_type]

    def rows(self, texts: Sequence[str], tokens: int, query: str | None) -> list[Row]:
        start, middle, end = self._template.start, self._template.middle, self._template.end
        room = tokens - len(start) - len(middle) - len(end)
        if query is None:
            return [Row([*start, *ids, *end], tokens) for ids in self._tokenize(texts, room)]
        (asked,) = self._tokenize([query], room)
        rows = []
        for ids in self._tokenize(texts, room - min(len(asked), room // 2)):
            # The longer side is cut first, as the model's own tokenizer does.
            first = [*start, *asked[: max(room // 2, room - len(ids))], *middle]
            rows.append(Row([*first, *ids[: tokens - len(first) - len(end)], *end], len(first)))
        return rows

    def prompt_tokens(self, prompt: str) -> int:
        """Counted before a word, which a space at the prompt's end may join."""
        prompted, bare = self._encode([f"{prompt}a", "a"])
        return len(prompted) - len(bare)

    def embed(self, rows: Sequence[Row]) -> tuple[Floats, Floats]:
        """The embeddings, padded to the longest row, and the mask that hides the padding."""
        length = max(len(row.ids) for row in rows)
        embeddings: Floats = self._words[np.array([row.ids + [0] * (length - len(row.ids)) for row in rows])]
        mask = np.zeros((len(rows), 1, 1, length), np.float32)
        for embedded, hidden, row in zip(embeddings, mask, rows, strict=True):
            split = min(row.second_starts_at, length)
            embedded[:split] += self._first_positions[:split]
            embedded[split:] += self._second_positions[split:length]
            hidden[..., len(row.ids) :] = PADDING
        return embeddings, mask

    def _tokenize(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        heads = [_cut_between_words(text, limit * CHARACTERS_PER_TOKEN) for text in texts]
        pieces = self._encode(heads)
        starved = [i for i, ids in enumerate(pieces) if len(ids) < limit and len(heads[i]) < len(texts[i])]
        for i, ids in zip(starved, self._encode([texts[i][: limit * 100] for i in starved]), strict=True):
            pieces[i] = ids
        return [ids[:limit] for ids in pieces]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [
            encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ]


def _cut_between_words(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: max(text.rfind(" ", 0, characters), 0)]
