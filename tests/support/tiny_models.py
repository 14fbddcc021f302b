"""Tiny models with seeded random weights, saved as sentence-transformers saves real ones."""

import torch
import transformers

from esstack.defaults import ENGLISH_MODELS
from esstack.models.compiled import compiler
from esstack.models.compiled.store import compiled_folder

SIZES = {
    "vocab_size": 30522,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "pad_token_id": 0,
    "initializer_range": 0.2,  # The usual 0.02 gives nearly the same score to every text.
}


def save_transformer(folder, architecture, chat_template=None, change=lambda model: None, **config):
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**SIZES | config))
    with torch.no_grad():
        change(model)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH_MODELS["reranker"])
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained(folder)
    return str(folder)


def compile_here(name, kind, settings):
    """What a first use does in another process, which would spend ten seconds on importing torch."""
    folder = compiled_folder(name, kind, settings)
    folder.mkdir(parents=True)
    compiler.main(name, kind, settings.runtime, str(folder))
