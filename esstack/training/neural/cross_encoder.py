"""A cross-encoder in training. Its examples are lists: a `query`, its `texts`, and a `label` for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esstack.core import Product
from esstack.core.errors import UsageError
from esstack.core.settings.sections import MachineSettings
from esstack.models.compiled.extract import FAMILIES
from esstack.models.token_budget import cut_pairs
from esstack.ranking.cross_encoder import PairTruncation
from esstack.training.neural.trainer import Row, trainable


def listed(reading: PairTruncation, query: str, products: Sequence[Product], labels: Sequence[float]) -> Row:
    return {"query": query, "texts": reading.texts(query, products), "label": list(labels)}


def as_read(rows: Sequence[Row], reading: PairTruncation, tokenizer: Any) -> list[Row]:
    """Each text ends where the stage stops reading it. That depends on the query, as a trainer's limit cannot."""
    cut: list[Row] = []
    for row in rows:
        pairs = cut_pairs(tokenizer, row["query"], row["texts"], reading.budget(row["query"]))
        cut.append({**row, "texts": [text for _, text in pairs]})
    return cut


def trainable_cross_encoder(name: str, settings: MachineSettings, layers: int | None = None) -> Any:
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
    if len(model) == 1:  # Its own head reads the first token only; a Pooling module may read them all.
        encoder.layer[-1].attention.output.register_forward_pre_hook(
            lambda _, inputs: tuple(states[:, :1] for states in inputs)
        )
    return model
