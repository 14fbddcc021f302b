"""Takes the weights, tokenizer and special tokens out of a loaded sentence-transformers model."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from esstack.models.compiled.graph import Network
from esstack.models.compiled.inputs import TABLES, TOKENIZER_FILE, SpecialTokens
from esstack.models.info import Kind
from esstack.models.token_budget import default_prompt

FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert")
HEAD_NAMES = {
    "pooler.dense.": "head.dense.",
    "classifier.dense.": "head.dense.",
    "classifier.out_proj.": "head.out.",
    "classifier.": "head.out.",
}
MAX_GRAPH_BYTES = 1_500_000_000  # An ONNX file holds under 2 GB.


class NotCompilableError(Exception):
    pass


def extract(model: Any, kind: Kind, folder: Path) -> tuple[Network, SpecialTokens]:
    """Write the tokenizer and embedding tables into `folder`, and return the rest."""
    transformer = getattr(model[0], "auto_model", None)
    family = transformer.config.model_type if transformer is not None else type(model[0]).__name__
    if transformer is None or family not in FAMILIES:
        raise NotCompilableError(f"only the BERT and RoBERTa families compile, and it is {family}")
    _refuse_unusual_input(model, kind)
    output = _score(model) if kind == "cross_encoder" else _pooling(model)
    config = transformer.config
    weights = {
        _plain_name(name.removeprefix(f"{transformer.base_model_prefix}.")): tensor.float().numpy()
        for name, tensor in transformer.state_dict().items()
    }
    tables = {table: weights.pop(f"embeddings.{table}_embeddings.weight") for table in TABLES}
    if sum(weight.nbytes for weight in weights.values()) > MAX_GRAPH_BYTES:
        raise NotCompilableError("it is too large")
    if family != "bert":  # RoBERTa counts positions from after its padding id.
        tables["position"] = tables["position"][config.pad_token_id + 1 :]
    for table, values in tables.items():
        np.save(folder / f"{table}.npy", values)
    model.tokenizer.backend_tokenizer.save(str(folder / TOKENIZER_FILE))
    network = Network(
        weights, config.num_hidden_layers, config.num_attention_heads, config.layer_norm_eps, output
    )
    return network, _template(model.tokenizer, kind)


def _plain_name(name: str) -> str:
    for prefix, plain in HEAD_NAMES.items():
        if name.startswith(prefix):
            return plain + name.removeprefix(prefix)
    return name


def _refuse_unusual_input(model: Any, kind: Kind) -> None:
    """The trial cannot be left to find these: dropping one may move its few answers only a little."""
    if model.supports("message"):
        raise NotCompilableError("it has a chat template")
    if kind == "cross_encoder" and default_prompt(model):
        raise NotCompilableError("it has a prompt")


def _later_modules(model: Any) -> list[str]:
    return [type(module).__name__ for module in model][1:]


def _score(model: Any) -> Literal["logit"]:
    if modules := _later_modules(model):
        raise NotCompilableError(f"it ends in {', '.join(modules)}")
    return "logit"


def _pooling(model: Any) -> Literal["cls", "mean"]:
    modules = _later_modules(model)
    if modules not in (["Pooling"], ["Pooling", "Normalize"]):
        raise NotCompilableError(f"it ends in {', '.join(modules)}")
    mode: Literal["cls", "mean"] = model[1].pooling_mode
    if mode not in ("cls", "mean"):
        raise NotCompilableError(f"it pools by {mode}")
    if not model[1].include_prompt:
        raise NotCompilableError("it pools without its prompt")
    return mode


def _template(tokenizer: Any, kind: Kind) -> SpecialTokens:
    encoded = tokenizer(*(["a", "a"] if kind == "cross_encoder" else ["a"]))
    ids = encoded["input_ids"]
    words = [position for position, part in enumerate(encoded.sequence_ids()) if part is not None]
    middle = [ids[position] for position in range(words[0], words[-1]) if position not in words]
    return SpecialTokens(
        ids[: words[0]], middle, ids[words[-1] + 1 :], encoded.get("token_type_ids", [0])[-1]
    )
