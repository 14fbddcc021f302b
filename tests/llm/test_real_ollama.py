"""A real Ollama from PATH, with a small model imported from the Hugging Face hub."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import ollama
import pytest
from huggingface_hub import snapshot_download

from esstack.core.errors import ModelError
from esstack.core.settings import Settings
from esstack.models.llm.contracts import Prompt
from esstack.models.llm.registry import open_backend
from tests.support.llm_stage import llm_stage, rerank

pytestmark = pytest.mark.slow

PARAMETERS = {"stop": ["<|im_end|>"], "num_thread": 1}  # Several threads crawl on a busy machine.
CHAT_ML = """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not shutil.which("ollama"):
        pytest.skip("ollama is not on PATH")
    home = tmp_path_factory.mktemp("ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"http://127.0.0.1:{free.getsockname()[1]}"
    own = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_HOST": address}
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(
            ["ollama", "serve"], env=os.environ | own | {"OLLAMA_NO_CLOUD": "1"}, stdout=log, stderr=log
        )
    try:
        with ollama.Client(address) as client:
            wait_until_up(client, home / "server.log")
            import_model(client)
        yield address
    finally:
        server.terminate()
        server.wait()
        shutil.rmtree(home)


def wait_until_up(client, log):
    for _ in range(300):
        try:
            return client.list()
        except ConnectionError:
            time.sleep(0.2)
    pytest.fail(log.read_text())


def import_model(client):
    wanted = ["config.json", "tokenizer*.json", "special_tokens_map.json", "model.safetensors"]
    folder = Path(snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=wanted))
    files = {file.name: client.create_blob(file) for pattern in wanted for file in folder.glob(pattern)}
    client.create("smollm2", files=files, template=CHAT_ML, parameters=PARAMETERS, quantize="q8_0")


@pytest.fixture(params=["ollama", "openai"])
def settings(request, address, tmp_path):
    url = address + ("/v1" if request.param == "openai" else "")
    return Settings(home=tmp_path, llm=f"{request.param}:smollm2", llm_url=url, llm_context=1024, llm_depth=3)


def test_the_model_answers(settings):
    reply = open_backend(settings.llm, settings).complete(
        Prompt("Be brief.", "What is the capital of France?", 16)
    )
    assert reply.failure is None
    assert "Paris" in reply.text


def test_the_stage_reorders_or_says_why_not(settings):
    step = rerank(llm_stage(settings.changed(llm_method="listwise")))
    assert step.fallback in (None, "malformed reply", "reply cut off")
    assert len(step.scores) == (0 if step.fallback else 3)
    assert step.usage.input_tokens > 100
    assert step.usage.output_tokens > 0


def test_every_product_gets_an_expected_grade(settings):
    step = rerank(llm_stage(settings.changed(llm_blend=1)))
    assert (step.fallback, len(set(step.scores.values()))) == (None, 3)
    assert all(0 < score < 1 for score in step.scores.values())


@pytest.mark.parametrize("settings", ["ollama"], indirect=True)
def test_reasoning_is_kept(settings):
    step = rerank(llm_stage(settings.changed(llm_method="reasoned")))
    assert (step.fallback, len(step.traces)) == (None, 3)


def test_a_wrong_model_fails_at_once(settings):
    with pytest.raises(ModelError, match="no model 'smollm22'"):
        llm_stage(settings.model_copy(update={"llm": f"{settings.llm}2"}))


@pytest.mark.parametrize("settings", ["ollama"], indirect=True)
def test_ollama_refuses_a_prompt_that_it_would_otherwise_cut(settings):
    reply = open_backend(settings.llm, settings).complete(Prompt("Be brief.", "bottle " * 2000, 16))
    assert reply.failure == "prompt too long"
