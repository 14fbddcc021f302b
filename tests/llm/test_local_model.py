"""Real models from the Hugging Face hub."""

import pytest

from esstack.core.errors import ModelError
from esstack.core.settings import Settings
from esstack.models.llm.window import estimate_tokens
from tests.support.llm_stage import llm_stage, rerank

CHAT, SEQ2SEQ = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"


def open_local(model, home, **settings):
    return llm_stage(Settings(home=home, llm=f"local:{model}", **{"llm_method": "listwise"} | settings))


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


@pytest.mark.parametrize("model", [SEQ2SEQ, pytest.param(CHAT, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", ["graded", pytest.param("reasoned", marks=pytest.mark.slow)])
def test_a_small_model_grades_every_product(model, method, tmp_path):
    stage = open_local(model, tmp_path, llm_method=method, llm_blend=1)
    step, again = rerank(stage), rerank(stage)
    assert (step.fallback, len(set(step.scores.values()))) == (None, 3)
    assert len(step.traces) == (3 if method == "reasoned" else 0)
    assert (again.cached, again.scores, again.traces) == (True, step.scores, step.traces)


@pytest.mark.parametrize("family", ["llama", "gpt2", "mistral", "lfm2", "mamba", "t5"])
def test_a_batch_scores_options_as_a_plain_pass_does(family):
    import torch
    import transformers

    from esstack.models.llm.option_scores import distinct_prefixes, option_probabilities

    torch.manual_seed(0)
    small = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    own = {
        "mistral": {"sliding_window": 3},
        "lfm2": {"layer_types": ["conv", "full_attention"]},
        "t5": {"decoder_start_token_id": 0},
    }
    config = transformers.AutoConfig.for_model(
        family,
        **small,
        num_key_value_heads=2,
        intermediate_size=16,
        initializer_range=0.5,
        **own.get(family, {}),
    )
    loader = transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModelForCausalLM
    model = loader.from_config(config).eval()
    prompts = [(3, 4, 5, 6, 7, 8), (3, 4, 5, 6, 9, 10, 11, 12), (3, 4, 5, 6, 7)]
    options = distinct_prefixes([(20, 21, 1), (20, 22, 23, 1), (24, 25, 1)])
    assert options == [(20, 21), (20, 22), (24,)]

    def likelihood(prompt, option):
        if family == "t5":
            logits = model(torch.tensor([prompt]), decoder_input_ids=torch.tensor([(0, *option[:-1])])).logits
        else:
            logits = model(torch.tensor([prompt + option[:-1]])).logits[:, -len(option) :]
        return logits[0].log_softmax(-1)[range(len(option)), list(option)].sum()

    with torch.inference_mode():
        for prompt, found in zip(prompts, option_probabilities(model, prompts, [options] * 3), strict=True):
            plain = torch.stack([likelihood(prompt, option) for option in options]).softmax(0)
            assert found == pytest.approx(plain.tolist(), abs=1e-4)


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
