"""Real models from the Hugging Face hub."""

import pytest

from esstack.errors import ModelError
from esstack.models.llm.window import estimate_tokens
from esstack.ranking.llm_rerank import LlmReranker
from esstack.settings import Settings
from tests.support.llm_stage import rerank

CHAT, SEQ2SEQ = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"


def open_local(model, home, **settings):
    return LlmReranker(Settings(home=home, llm=f"local:{model}", **settings))


@pytest.mark.parametrize("model", [SEQ2SEQ, pytest.param(CHAT, marks=pytest.mark.slow)])
def test_a_small_model_writes_a_full_order(model, tmp_path):
    stage = open_local(model, tmp_path)
    step = rerank(stage)
    assert (step.fallback, sorted(step.scores)) == (None, ["p1", "p2", "p3"])
    assert step.usage.input_tokens > 100 > step.usage.output_tokens > 6
    assert rerank(stage).cached


@pytest.mark.slow
@pytest.mark.parametrize("model", [SEQ2SEQ, CHAT])
def test_long_text_fits_the_context(model, tmp_path):
    step = rerank(
        open_local(model, tmp_path, llm_depth=11, llm_context=512), ["水筒 steel bottle " * 99] * 11
    )
    assert (step.fallback, len(step.scores)) == (None, 11)
    assert 400 < step.usage.input_tokens <= 512


def test_a_time_out_falls_back(tmp_path):
    assert rerank(open_local(SEQ2SEQ, tmp_path, llm_timeout=1e-9)).fallback == "time-out"


def test_a_folder_without_a_language_model_is_refused(tmp_path):
    with pytest.raises(ModelError, match="Cannot load the LLM"):
        open_local(tmp_path, tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "bert", "architectures": ["BertModel"]}')
    with pytest.raises(ModelError, match="writes no text"):
        open_local(tmp_path, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "Stainless steel water bottle, 750 ml, keeps drinks cold",
        "Botella térmica de acero inoxidable para niños",
        "サーモス 真空断熱ケータイマグ 500ml",
        "B07XQZ9KJW WH-1000XM5 0123456789",
        "qzxjkvwpfgqzxjkvwpfg" * 5,
    ],
)
def test_the_estimate_is_not_below_a_real_tokenizer(text):
    from tokenizers import Tokenizer

    assert estimate_tokens(text) >= len(Tokenizer.from_pretrained(CHAT).encode(text).ids)
