"""Tiny models with seeded random weights, saved as sentence-transformers saves real ones."""

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

from esstack.core.settings.defaults import ENGLISH_MODELS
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
INSTRUCTION = (
    "Given a shopper's query, find the products that he or she would be glad to see and to buy. " * 2
)
# Laid out as Qwen3-Reranker's is: far more than 28 tokens come before the query.
PAIR_TEMPLATE = (
    "Judge whether the document meets the requirements of the query and the instruction. The answer can "
    "only be yes or no, and nothing else will do for an answer. "
    "{% for message in messages %}<{{ message.role }}>: {{ message.content }} {% endfor %}Answer:"
)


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


def save_cross_encoder(folder, architecture, *, pooling=None, prompt=None, **options):
    """With `pooling`, the score comes from Pooling and Dense modules on a transformer that has no head."""
    base = save_transformer(folder / "base", architecture, **options)
    prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"} if prompt else {}
    if pooling:
        width = SIZES["hidden_size"]
        score = Dense(width, 1, activation_function=torch.nn.Identity(), module_output_name="scores")
        modules = [Transformer(base), Pooling(width, pooling), Dense(width, width), score]
        model = CrossEncoder(modules=modules, device="cpu", **prompts)
    else:
        model = CrossEncoder(base, device="cpu", **prompts)
    model.save_pretrained(str(folder / "model"), create_model_card=False)
    return str(folder / "model")


def save_encoder(folder, architecture, *, chat_template=None, include_prompt=True, **options):
    base = save_transformer(folder / "base", architecture, chat_template)
    modules = [Transformer(base), Pooling(SIZES["hidden_size"], "mean", include_prompt=include_prompt)]
    model = SentenceTransformer(modules=modules, device="cpu", **options)
    model.save_pretrained(str(folder / "model"), create_model_card=False)
    return str(folder / "model")
