"""Real models, on the compiled path and through sentence-transformers."""

import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Ranking, Request, Settings, Step
from esstack.core import Product
from esstack.core.errors import ModelError
from esstack.core.settings.defaults import ENGLISH_MODELS
from esstack.data.bundled import read_sample
from esstack.data.catalogue import Selection
from esstack.models.compiled.runner import plan_batches
from esstack.models.cross_encoder import CrossEncoder
from esstack.models.encoder import Encoder
from esstack.models.model_cache import ModelCache
from esstack.models.torch_backend import TorchBackend
from esstack.models.vector_cache import CachedEncoder
from esstack.ranking.cross_encoder import CrossEncoderReranker, PairTruncation
from esstack.ranking.rescoring import ScoreInterpolation

ENCODER, RERANKER = ENGLISH_MODELS["encoder"], ENGLISH_MODELS["reranker"]
QUERY = "insulated steel water bottle"
TEXTS = [p.text()[: 20 + 7 * n] for n, p in enumerate(islice(read_sample(Selection()).products(), 40))]
TEXTS += ["Insulated steel water bottle, 750 ml", "", "猫 ☕"]


@pytest.fixture(scope="module")
def models():
    return ModelCache(Settings.load())


@pytest.fixture(scope="module")
def original():
    return TorchBackend(RERANKER, "cross_encoder", "cpu")


def small_model(folder, original, kind="Bert", change=lambda model: None, **config):
    """A tiny cross-encoder with seeded random weights."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    settings = getattr(transformers, f"{kind}Config")(
        **{"num_labels": 1, "vocab_size": 30522} | sizes | config
    )
    model = getattr(transformers, f"{kind}ForSequenceClassification")(settings)
    with torch.no_grad():
        change(model)
    model.save_pretrained(folder)
    original.model.tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("runtime", ["auto", "onnxruntime"])
def test_compiled_logits_match_the_original_and_ignore_their_batch(original, runtime):
    model = CrossEncoder(RERANKER, Settings.load(runtime=runtime))
    assert model.info.runtime.split()[1] in ("int8", "int7")
    together = model.logits(QUERY, TEXTS, 48)
    assert together == pytest.approx(original.run(TEXTS, 48, QUERY)[:, 0], abs=0.5)
    assert together == pytest.approx([model.logits(QUERY, [text], 48)[0] for text in TEXTS], abs=1e-3)
    assert together == pytest.approx(model.logits(QUERY, TEXTS[::-1], 48)[::-1], abs=1e-3)


def test_a_long_query_is_cut_as_the_models_own_tokenizer_cuts_it(models, original):
    query = " ".join(TEXTS[20:24])
    compiled = models.cross_encoder(RERANKER).logits(query, TEXTS[18:26], 65)
    assert compiled == pytest.approx(original.run(TEXTS[18:26], 65, query)[:, 0], abs=0.6)


def test_compiled_vectors_match_the_original(models):
    expected = TorchBackend(ENCODER, "encoder", "cpu").run(TEXTS, 96)
    assert (models.encoder(ENCODER).encode(TEXTS, tokens=96) * expected).sum(axis=1).min() > 0.98


def test_the_compiled_path_does_not_import_torch(models):
    models.cross_encoder(RERANKER)
    code = (
        "import sys; from esstack import Settings; from esstack.models.cross_encoder import CrossEncoder;"
        f"CrossEncoder({RERANKER!r}, Settings.load()).logits('a', ['b'], 32); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_logits_that_a_sigmoid_would_flatten_still_rank(tmp_path, original):
    """haiku.rag 529"""

    def saturate(model):
        model.classifier.bias.fill_(19)
        model.classifier.weight.mul_(200)

    name = small_model(tmp_path, original, change=saturate)
    models = ModelCache(Settings.load(runtime="torch"))
    low, high = sorted(TEXTS[:2], key=lambda text: models.cross_encoder(name).logits(QUERY, [text], 32)[0])
    first = Ranking((Step("hybrid", ("a", "b")),), {"a": Product("a", low), "b": Product("b", high)})
    (ranking,) = CrossEncoderReranker(models, PairTruncation(32), ScoreInterpolation(1, {}), name, 2).rerank(
        [Request(QUERY)], [first]
    )
    logits = np.array(list(ranking.steps[-1].scores.values()), np.float32)
    assert (1 / (1 + np.exp(-logits)) == 1).all()
    assert ranking.ids == ("b", "a")


def test_a_cross_encoder_with_several_outputs_is_refused_by_name(tmp_path, original):
    """sentence-transformers 3124"""
    with pytest.raises(ModelError, match=f"'{tmp_path}' has 3 outputs"):
        CrossEncoder(small_model(tmp_path, original, num_labels=3), Settings.load(runtime="torch"))


def test_an_encoder_is_not_given_a_random_head():
    with pytest.raises(ModelError, match="not a cross-encoder"):
        CrossEncoder(ENCODER, Settings.load(runtime="torch"))


def test_scores_that_are_not_numbers_are_an_error(tmp_path, original):
    name = small_model(tmp_path, original, change=lambda model: model.classifier.bias.fill_(np.nan))
    with pytest.raises(ModelError, match="not numbers"):
        CrossEncoder(name, Settings.load(runtime="torch")).logits(QUERY, TEXTS[:2], 32)


def test_a_model_that_does_not_compile_runs_as_it_is(tmp_path, original):
    model = CrossEncoder(small_model(tmp_path, original, "Electra", embedding_size=16), Settings.load())
    assert model.info.runtime == "sentence-transformers cpu"
    assert len(set(model.logits(QUERY, TEXTS[:3], 32))) == 3


def test_a_first_use_with_no_network_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    with pytest.raises(ModelError, match=r"Cannot load the model .* without a network, name a folder"):
        Encoder(ENCODER, Settings.load(home=tmp_path))


def test_the_vector_cache_embeds_only_new_text_and_changes_no_value(models, tmp_path):
    def encode(texts, tokens=64):
        return CachedEncoder(models.encoder(ENCODER), tmp_path, prompt="", tokens=tokens).encode(texts)

    first, embedded = encode(TEXTS[:5])
    second, embedded_again = encode(TEXTS[:7])
    assert (embedded, embedded_again, encode(TEXTS[:7], tokens=32)[1]) == (5, 2, 7)
    assert (first == second[:5]).all()


@given(st.lists(st.integers(1, 600), max_size=200), st.integers(1, 16), st.booleans())
def test_batches_hold_every_row_once_and_are_padded_only_if_allowed(lengths, threads, pads):
    batches = plan_batches(lengths, threads, pads=pads)
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    assert pads or all(len({lengths[position] for position in batch}) == 1 for batch in batches)


def test_each_core_gets_the_same_work():
    assert list(map(len, plan_batches([32] * 26 + [30, 28, 25, 20], 2, pads=True))) == [15, 15]
