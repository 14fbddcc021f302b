"""Real models on the bundled sample, for a few steps each."""

import json
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from esstack.core.errors import ModelError, UsageError
from esstack.models.cards import query_key, read_card
from esstack.models.model_cache import ModelCache
from esstack.models.torch_backend import TorchBackend
from esstack.ranking.cross_encoder import PairTruncation
from esstack.training.neural import trainer
from esstack.training.neural.cross_encoder import as_read, listed, trainable_cross_encoder
from esstack.training.neural.distill import ENGLISH_STUDENT
from esstack.training.neural.losses import graded_loss
from esstack.training.neural.reranker import LOSSES
from tests.support.catalogues import load
from tests.support.llm_servers import MODEL, MockOllama, Says

QUICK = {"sample": 10, "steps": 2}
TEXTS = ["red enamel mug", "blue plate", "garden hose"]
LABELS = [0.0, 0.5, 1.0]  # The opposite of what the model thinks.


@pytest.fixture
def uncompiled(stack_with):
    return stack_with(runtime="torch", rerank_depth=10)


@pytest.fixture
def llm():
    with closing(MockOllama()) as server:
        server.key = None
        yield server


def scratch_indices(stack):
    return list(stack.client.indices.get(index="*.scratch-*", expand_wildcards="all"))


def teach(settings, folder, loss="listwise", steps=6):
    model = trainable_cross_encoder(ENGLISH_STUDENT, settings)
    rows = [{"query": "red mug", "texts": TEXTS, "label": LABELS}]
    trainer.run_trainer(
        model, graded_loss(loss, model), rows, trainer.Schedule(1, 1e-3, steps), folder, settings, 1
    )
    return model.predict([("red mug", text) for text in TEXTS])


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_learns_the_labels(stack, tmp_path, loss):
    mug, _, hose = teach(stack.settings, tmp_path, loss, steps=12)
    assert hose > mug


def test_an_interrupted_training_goes_on_to_the_same_model(stack, tmp_path, monkeypatch):
    whole, steps = teach(stack.settings, tmp_path / "whole", steps=4), []

    def watching(advance, watcher=trainer._callback):
        def interrupting(count):
            steps.append(count)
            if steps == [0, 1, 1, 1]:
                raise KeyboardInterrupt

        return watcher(interrupting)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "_callback", watching)
    with pytest.raises(KeyboardInterrupt):
        teach(stack.settings, tmp_path, steps=4)
    (tmp_path / "checkpoints" / "checkpoint-3").mkdir()  # One that was cut short.
    assert teach(stack.settings, tmp_path, steps=4) == pytest.approx(whole, abs=1e-3)
    assert steps[4:] == [2, 1, 1]


def test_training_reads_the_tokens_that_the_stage_reads(stack, demo):
    products = list(stack.pipeline(demo).index.products())[:40]
    model, reading = (
        trainable_cross_encoder(ENGLISH_STUDENT, stack.settings),
        PairTruncation(28, condensed=True),
    )
    served = TorchBackend(ENGLISH_STUDENT, "cross_encoder", "cpu")
    for query in ("mug", "a large steel water bottle that keeps drinks cold on long hikes"):
        (row,) = as_read([listed(reading, query, products, [0] * 40)], reading, model.tokenizer)
        trained_on = model.predict([(query, text) for text in row["texts"]], activation_fn=lambda x: x)
        expected = served.run(reading.texts(query, products), reading.budget(query), query)[:, 0]
        assert trained_on == pytest.approx(expected, abs=1e-3)


def test_distill_writes_a_student_that_compiles(cli, stack, demo, tmp_path):
    compiled = set((stack.settings.home / "models").glob("final-*"))
    arguments = ("--sample", 10, "--generate", 12, "--steps", 2, "--out", tmp_path)
    card = cli.json("train", "distill", "--index", demo, *arguments)
    assert card["facts"]["student's runtime"].split()[1] in ("int8", "int7")
    assert card["facts"]["student's figures"]["ndcg@10"] == pytest.approx(card["b"], abs=1e-4)
    assert card["facts"]["teacher's figures"]["ndcg@10"] == pytest.approx(card["a"], abs=1e-4)
    assert card["tested_queries"] == 10
    assert len(read_card(card["model"])["trained_queries"]) == card["facts"]["generated queries"]["used"] > 0
    assert {path.suffix for path in Path(card["model"]).rglob("*.*")} == {".json", ".safetensors"}
    assert ("reranker" in tomllib.loads(Path(card["config"]).read_text())) == card["adopted"]
    assert set((stack.settings.home / "models").glob("final-*")) == compiled


def test_an_llm_writes_the_queries_and_teaches(stack_with, demo, llm, tmp_path):
    judged = stack_with().judgments(demo, None, sample=2, seed=42).queries[0].text

    def answer(body):
        asked = body["messages"][-1]["content"]
        if "Which grade" in asked:
            return Says(json.dumps({"answer": "Exact" if len(asked) % 2 else "Irrelevant"}))
        return Says(judged if len(llm.chats) == 1 else f'Query: "{" ".join(asked.split()[1:4])}"')

    llm.will(answer)
    spec = f"ollama:{MODEL}"
    stack = stack_with(llm=spec, llm_url=llm.url, llm_cache=False, runtime="torch", rerank_depth=4)
    options = {"teacher": spec, "layers": 1, "generate": 10, "sample": 2, "steps": 1}
    trained = stack.train("distill", index=demo, out=tmp_path, **options)
    assert trained.facts["teacher's figures"] != trained.facts["baseline's figures"]
    assert trained.tested_queries == 2
    assert query_key(judged) not in read_card(trained.model)["trained_queries"]
    assert json.loads(Path(trained.model, "config.json").read_text())["num_hidden_layers"] == 1


@pytest.mark.parametrize("role", ["generator", "teacher"])
def test_an_llm_that_only_rambles_is_reported(stack_with, demo, llm, tmp_path, role):
    llm.will(Says("well " * 40))
    spec = f"ollama:{MODEL}"
    stack = stack_with(
        llm=spec if role == "generator" else None, llm_url=llm.url, llm_cache=False, rerank_depth=2
    )
    with pytest.raises(ModelError, match="malformed reply"):
        stack.train("distill", index=demo, out=tmp_path, teacher=spec, generate=12)


def test_a_reranker_is_tested_on_held_out_queries(stack_with, demo, tmp_path):
    stack = stack_with(runtime="torch", reranker=ENGLISH_STUDENT, rerank_depth=10)
    trained = stack.train("reranker", index=demo, out=tmp_path, folds=1, loss="pairwise", **QUICK)
    assert trained.tested_queries == 4
    assert len(read_card(trained.model)["trained_queries"]) == 10
    assert trained.changes == {"reranker": trained.model}


def test_adapt_trains_a_reranker_without_judgments(stack, uncompiled, name, tmp_path):
    (tmp_path / "mugs.csv").write_text(
        "id,title\n" + "".join(f"{n},enamel mug size {n}\n" for n in range(20))
    )
    stack.ingest(tmp_path / "mugs.csv", index=name)
    try:
        options = {"model": "reranker", "generate": 10, "steps": 1}
        trained = uncompiled.train("adapt", index=name, out=tmp_path, **options)
    finally:
        stack.drop(name)
    assert (trained.result, trained.adopted) == (None, False)
    modes = {Path(trained.model, file).stat().st_mode for file in ("model.safetensors", "config.json")}
    assert len(modes) == 1


@pytest.mark.parametrize(("kind", "options"), [("encoder", {}), ("adapt", {"generate": 10})])
def test_an_encoder_is_tested_on_a_copy_that_is_dropped(uncompiled, demo, tmp_path, kind, options):
    trained = uncompiled.train(kind, index=demo, out=tmp_path, learning_rate=1e-3, **QUICK, **options)
    dense = trained.facts["dense stage alone"]
    assert dense["present"] != dense["trained"]
    assert not scratch_indices(uncompiled)
    assert np.isfinite(TorchBackend(trained.model, "encoder", "cpu").run(["mug"], 16)).all()


def test_a_barely_trained_encoder_searches_only_its_own_vectors(uncompiled, stack_with, demo, name, tmp_path):
    trained = uncompiled.train("encoder", index=demo, out=tmp_path, learning_rate=1e-5, steps=3, sample=12)
    switched = stack_with(encoder=trained.model, reranker="none", runtime="torch")
    switched.models = ModelCache(switched.settings)
    with pytest.raises(ModelError, match="ingest again"):
        switched.search("mug", index=demo)
    load(switched, name, {"a": "Enamel mug", "b": "Garden hose"})
    assert switched.search("mug", index=name, stage="dense")[0].id == "a"


def test_a_failure_drops_the_copy_too(uncompiled, demo, tmp_path, monkeypatch):
    def fail(*_):
        assert scratch_indices(uncompiled)
        raise KeyboardInterrupt

    monkeypatch.setattr("esstack.index.building.scratch.add_up", fail)
    with pytest.raises(KeyboardInterrupt):
        uncompiled.train("adapt", index=demo, out=tmp_path, generate=10, steps=1)
    assert not scratch_indices(uncompiled)


def test_an_encoder_is_refused_on_a_foreign_index(stack, name, tmp_path):
    stack.client.index(index=name, document={"title": "enamel mug"}, refresh=True)
    try:
        with pytest.raises(UsageError, match="esstack copy"):
            stack.train("adapt", index=name, out=tmp_path)
    finally:
        stack.client.indices.delete(index=name)
