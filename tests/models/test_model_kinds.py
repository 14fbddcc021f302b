"""Models with chat templates, prompts, or modules of their own. sentence-transformers gives the right answers."""

import numpy as np
import pytest
import sentence_transformers as st
import torch
import transformers
from sentence_transformers.sentence_transformer.modules import StaticEmbedding

from esstack import Settings, Stack
from esstack.core.errors import ModelError
from esstack.core.settings.defaults import ENGLISH_MODELS
from esstack.models.cross_encoder import CrossEncoder
from esstack.models.encoder import Encoder, unit_length
from esstack.training.neural import trainer
from esstack.training.neural.cross_encoder import trainable_cross_encoder
from esstack.training.neural.losses import graded_loss
from tests.support.tiny_models import (
    INSTRUCTION,
    PAIR_TEMPLATE,
    compile_here,
    save_cross_encoder,
    save_encoder,
    save_transformer,
)

QUERY, TEXTS = "red mug", ["red enamel mug", "blue plate", "garden hose with a brass nozzle"]
CROSS_ENCODERS = {
    "chat template": {
        "architecture": "Qwen3ForCausalLM",
        "chat_template": PAIR_TEMPLATE,
        "prompt": INSTRUCTION,
        "num_key_value_heads": 2,
    },
    "BERT with a chat template": {
        "architecture": "BertForSequenceClassification",
        "chat_template": PAIR_TEMPLATE,
        "num_labels": 1,
    },
    "BERT with a prompt": {
        "architecture": "BertForSequenceClassification",
        "prompt": INSTRUCTION,
        "num_labels": 1,
    },
    "Pooling and Dense": {"architecture": "ModernBertModel", "pooling": "cls"},
    "BERT with Pooling and Dense": {"architecture": "BertModel", "pooling": "mean"},
}
ENCODERS = {
    "prompt": {"prompts": {"document": INSTRUCTION}},
    "default prompt": {"prompts": {"shop": INSTRUCTION}, "default_prompt_name": "shop"},
    "prompt that is not pooled": {"prompts": {"document": "A product: "}, "include_prompt": False},
    "chat template": {"chat_template": PAIR_TEMPLATE},
}


def first_use(wrapper, name, home, runtime="auto"):
    settings = Settings.load(home=home, runtime=runtime)
    if runtime != "torch":
        compile_here(name, "encoder" if wrapper is Encoder else "cross_encoder", settings)
    return wrapper(name, settings)


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return model


def uncut_logits(model, query, texts):
    return model.predict([(query, text) for text in texts], activation_fn=lambda logits: logits)


@pytest.fixture(scope="module", params=CROSS_ENCODERS)
def reranker(request, tmp_path_factory):
    return save_cross_encoder(tmp_path_factory.mktemp("reranker"), **CROSS_ENCODERS[request.param])


def test_a_rerankers_budget_is_all_for_the_query_and_the_product(reranker, tmp_path):
    model, library = first_use(CrossEncoder, reranker, tmp_path), st.CrossEncoder(reranker, device="cpu")

    def scores_as(query, texts, read_query, read_texts):
        expected = uncut_logits(library, read_query, read_texts)
        assert model.logits(query, texts, 28) == pytest.approx(expected, abs=1e-4)

    scores_as(QUERY, TEXTS, QUERY, TEXTS)
    # Each word is one token, and the tokenizer's own three leave 25.
    scores_as(QUERY, ["blue " * 99], QUERY, [" ".join(["blue"] * 23)])
    scores_as("red " * 99, ["mug", "plate"], " ".join(["red"] * 24), ["mug", "plate"])


def test_training_reads_a_pair_as_the_reranker_does(reranker, tmp_path):
    settings = Settings.load()
    model, scored = without_dropout(trainable_cross_encoder(reranker, settings)), []
    model.register_forward_hook(lambda _, __, output: scored.append(output["scores"].view(-1).tolist()))
    rows, schedule = (
        [{"query": QUERY, "texts": TEXTS, "label": [0.0, 0.5, 1.0]}],
        trainer.Schedule(1, 1e-3, 1),
    )
    trainer.run_trainer(model, graded_loss("listwise", model), rows, schedule, tmp_path, settings, 1)
    trainer.save(model, tmp_path)

    before = st.CrossEncoder(reranker, device="cpu")
    assert scored[0] == pytest.approx(uncut_logits(before, QUERY, TEXTS), abs=1e-4)
    trained = CrossEncoder(str(tmp_path), Settings.load(runtime="torch"))
    assert trained.logits(QUERY, TEXTS, 28) == pytest.approx(uncut_logits(model, QUERY, TEXTS), abs=1e-4)
    assert trained.info.max_tokens == before.max_seq_length


def test_a_search_with_a_chat_template_reranker_tells_products_apart(cluster, demo, tmp_path):
    name = save_cross_encoder(tmp_path, **CROSS_ENCODERS["chat template"])
    hits = Stack(**cluster, reranker=name, runtime="torch").search("steel water bottle", index=demo)
    logits = next(step.logits for step in hits.ranking.steps if step.name == "cross_encoder")
    assert len({round(logit, 3) for logit in logits.values()}) > len(logits) / 2


@pytest.mark.parametrize("runtime", ["auto", "torch"])
def test_a_reranker_that_scores_all_texts_alike_is_refused_by_name(tmp_path, runtime):
    name = save_transformer(
        tmp_path / "model",
        "BertForSequenceClassification",
        change=lambda model: model.classifier.weight.zero_(),
        num_labels=1,
    )
    with pytest.raises(ModelError, match=f"'{name}' gives unlike texts the same score"):
        CrossEncoder(name, Settings.load(home=tmp_path, runtime=runtime))


def test_a_reranker_whose_template_leaves_out_the_product_is_refused_by_name(tmp_path):
    name = save_transformer(tmp_path, "Qwen3ForCausalLM", "{{ messages[0].content }}", num_key_value_heads=2)
    with pytest.raises(ModelError, match=f"'{name}' loads but does not run: The chat template"):
        CrossEncoder(name, Settings.load(runtime="torch"))


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: save_transformer(folder, "ModernBertModel"),
        lambda folder: save_transformer(folder, "BertForTokenClassification", num_labels=1),
        lambda folder: save_encoder(folder, "ModernBertModel"),
    ],
    ids=["bare transformer", "tagger", "encoder"],
)
def test_a_model_with_no_trained_score_is_no_reranker(tmp_path, save):
    with pytest.raises(ModelError, match="no trained score"):
        CrossEncoder(save(tmp_path), Settings.load(runtime="torch"))


def test_a_language_model_that_was_made_into_an_encoder_is_no_reranker(tmp_path):
    """Such a model, like Qwen3-Embedding, still names the architecture that it came from."""
    name = save_encoder(tmp_path, "LlamaModel")
    save_transformer(name, "LlamaForCausalLM")
    with pytest.raises(ModelError, match="no trained score"):
        CrossEncoder(name, Settings.load(runtime="torch"))


@pytest.mark.parametrize("runtime", ["auto", "torch"])
@pytest.mark.parametrize("kind", ENCODERS)
def test_an_encoders_budget_is_all_for_the_text(tmp_path, kind, runtime):
    name = save_encoder(tmp_path, "BertModel", **ENCODERS[kind])
    encoder = first_use(Encoder, name, tmp_path, runtime)
    vectors = encoder.encode([*TEXTS, "blue " * 99], prompt=encoder.default_prompts()[1], tokens=16)

    prompt = next(iter(ENCODERS[kind].get("prompts", {}).values()), "")
    library = st.SentenceTransformer(name, device="cpu")
    expected = unit_length(library.encode([*TEXTS, " ".join(["blue"] * 14)], prompt=prompt))
    is_int8 = not encoder.info.runtime.startswith("sentence-transformers")
    assert is_int8 == (runtime == "auto" and kind in ("prompt", "default prompt"))
    assert np.abs(vectors - expected).max() < (0.03 if is_int8 else 1e-4)


@pytest.mark.parametrize("kind", ["default prompt", "prompt that is not pooled"])
def test_an_encoder_is_trained_on_what_the_index_embeds(cluster, name, tmp_path, monkeypatch, kind):
    base = save_encoder(tmp_path, "BertModel", **ENCODERS[kind])
    stack = Stack(**cluster, encoder=base, embed_tokens=16, reranker="none", runtime="torch")
    seen = {}

    def first_step(model, loss, rows, *arguments):
        model.register_forward_hook(
            lambda _, __, output: seen.setdefault("vectors", []).append(output["sentence_embedding"])
        )
        seen["row"] = rows[0]
        trainer.run_trainer(without_dropout(model), loss, rows[:1], *arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr("esstack.training.neural.base.run_trainer", first_step)
    stack.ingest("sample", index=name)
    try:
        with pytest.raises(KeyboardInterrupt):
            stack.train("encoder", index=name, out=tmp_path / "out", sample=10, steps=1)
    finally:
        stack.drop(name)
    encoder = Encoder(base, stack.settings)
    trained_on = unit_length(np.concatenate([vectors.detach().numpy() for vectors in seen["vectors"]]))
    (served,) = encoder.encode([seen["row"]["positive"]], prompt=encoder.default_prompts()[1], tokens=16)
    assert trained_on[1] == pytest.approx(served, abs=1e-4)
    assert encoder.default_prompts()[1] in ENCODERS[kind]["prompts"].values()


def test_static_embeddings_run_with_a_prompt(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH_MODELS["encoder"])
    library = st.SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)], device="cpu")
    library.save_pretrained(str(tmp_path / "model"), create_model_card=False)
    vectors = first_use(Encoder, str(tmp_path / "model"), tmp_path).encode(TEXTS, prompt="A product: ")
    assert vectors == pytest.approx(unit_length(library.encode(TEXTS, prompt="A product: ")), abs=1e-5)
