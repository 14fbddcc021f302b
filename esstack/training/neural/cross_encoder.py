"""A cross-encoder in training. Its examples are lists: a `query`, its `texts`, and a `label` for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esstack.errors import UsageError
from esstack.models.compiled.extract import FAMILIES
from esstack.ranking.cross_encoding import Reading
from esstack.records import Product
from esstack.settings import Settings
from esstack.training.neural.trainer import Row, trainable


def listed(reading: Reading, query: str, products: Sequence[Product], labels: Sequence[float]) -> Row:
    return {"query": query, "texts": reading.texts(query, products), "label": list(labels)}


def as_read(rows: Sequence[Row], reading: Reading, tokenizer: Any) -> list[Row]:
    """Each text ends where the stage stops reading it. That depends on the query, as a trainer's limit cannot."""
    cut: list[Row] = []
    for row in rows:
        query, texts = row["query"], row["texts"]
        pairs = tokenizer([query] * len(texts), texts, truncation=True, max_length=reading.budget(query))
        ends = [
            max(
                (end for (_, end), part in zip(pair.offsets, pair.sequence_ids, strict=True) if part),
                default=0,
            )
            for pair in pairs.encodings
        ]
        cut.append({**row, "texts": [text[:end] for text, end in zip(texts, ends, strict=True)]})
    return cut


def trainable_cross_encoder(name: str, settings: Settings, layers: int | None = None) -> Any:
    """With `layers`, only so many stay, spread evenly from the first to the last."""
    model = trainable(name, "cross_encoder", settings)
    network = model.transformers_model
    if network.config.model_type not in FAMILIES:
        if layers:
            raise UsageError(
                f"Layers can be cut only from BERT and RoBERTa models. Name a --student for {name}."
            )
        return model
    encoder = network.base_model.encoder
    if layers and layers < len(encoder.layer):
        kept = np.linspace(0, len(encoder.layer) - 1, layers).round().astype(int).tolist()
        encoder.layer = type(encoder.layer)([encoder.layer[at] for at in kept])
        network.config.num_hidden_layers = layers
    # The head reads the first token only, so the last layer need not finish the others.
    encoder.layer[-1].attention.output.register_forward_pre_hook(
        lambda _, inputs: tuple(states[:, :1] for states in inputs)
    )
    return model
