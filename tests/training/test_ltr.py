import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Request, Settings
from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import DataError, ModelError, UsageError
from esstack.evaluation.cross_validation import splits
from esstack.training.ltr import LtrTraining


@pytest.fixture(scope="module")
def cheap_first(stack, demo):
    """Judgments that only the price explains, so that a ranker must learn something to win."""
    pipeline, queries = stack.pipeline(demo), stack.judgments(demo).queries
    heads = [r.head(30) for r in pipeline.run([Request(query.text) for query in queries])]
    return Judgments(
        [
            JudgedQuery(query.id, query.text, {p.id: float(p.attributes["price"] < 30) for p in head})
            for query, head in zip(queries, heads, strict=True)
        ]
    )


@pytest.fixture(scope="module")
def trained(stack, demo, cheap_first, tmp_path_factory):
    return stack.train("ltr", index=demo, judgments=cheap_first, out=tmp_path_factory.mktemp("ltr"), folds=2)


def test_a_winner_is_switched_on_and_served(trained, cli, demo, tmp_path):
    assert trained.adopted and trained.result.interval[0] > 0
    assert trained.facts["strongest features"].startswith("number price")
    assert {path.suffix for path in Path(trained.model).iterdir()} == {".json", ".txt"}
    moved = shutil.copytree(Path(trained.config).parent, tmp_path / "moved") / "esstack.toml"
    assert Settings.load(moved).ltr == moved.parent / "model"
    hits = cli.json("search", "lamp", "--index", demo, "--config", moved)["hits"]
    assert [hit["stages"]["ltr"]["rank"] for hit in hits] == list(range(1, 11))
    assert [hit["stages"]["cross_encoder"]["rank"] for hit in hits] != list(range(1, 11))


def test_evaluate_flags_the_queries_that_were_trained_on(trained, stack_with, demo, cheap_first):
    mixed = Judgments(
        [*cheap_first.queries[:3], JudgedQuery("new", "reading light", cheap_first.queries[0].grades)]
    )
    results = stack_with(ltr=trained.model).evaluate(index=demo, judgments=mixed)
    assert results.protocol["trained_queries"] == 3 and results.slices["not trained on"] == ["new"]
    assert "trained on 3 of these queries" in str(results)


def test_a_model_that_does_not_win_stays_off_and_spares_the_last_winner(stack, demo, trained, tmp_path):
    """Labels that already agree with the stack leave nothing to gain."""
    queries = stack.judgments(demo).queries[:12]
    rankings = stack.pipeline(demo).run([Request(query.text) for query in queries])
    agreeing = [
        JudgedQuery(query.id, query.text, {id: float(rank < 10) for rank, id in enumerate(ranking.ids[:30])})
        for query, ranking in zip(queries, rankings, strict=True)
    ]
    out = shutil.copytree(Path(trained.config).parent, tmp_path / "out")
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    loser = stack.train("ltr", index=demo, judgments=Judgments(agreeing), out=out, folds=2)
    assert not loser.adopted and Settings.load(loser.config).ltr is None
    assert "did not win" in (out / "rejected" / "card.md").read_text()
    assert before == {path: path.read_bytes() for path in before}


def test_a_ranker_behind_another_reranker_is_warned_of(trained, stack_with, demo, caplog):
    stack_with(ltr=trained.model).pipeline(demo)
    assert "Train it again" not in caplog.text
    stack_with(ltr=trained.model, reranker="none").pipeline(demo)
    assert "Train it again" in caplog.text


def test_each_query_is_tested_by_a_model_that_never_saw_it_and_a_run_resumes(
    stack_with, demo, cheap_first, tmp_path, monkeypatch
):
    learnt, tested, fit, rank = [], [], LtrTraining.fit, LtrTraining.rank

    def fitting(self, queries, folder):
        learnt.append(set(queries))
        if len(learnt) == 2:
            raise KeyboardInterrupt
        return fit(self, queries, folder)

    def ranking(self, changes, queries):
        assert not learnt[-1] & set(queries)
        tested.extend(queries)
        return rank(self, changes, queries)

    monkeypatch.setattr(LtrTraining, "fit", fitting)
    monkeypatch.setattr(LtrTraining, "rank", ranking)
    stack, arguments = stack_with(reranker="none"), {"judgments": cheap_first, "out": tmp_path, "folds": 2}
    with pytest.raises(KeyboardInterrupt):
        stack.train("ltr", index=demo, **arguments)
    stack.train("ltr", index=demo, **arguments)
    assert sorted(tested) == sorted(query.id for query in cheap_first.queries)
    assert len(learnt) == 4 and not (tmp_path / "unfinished").exists()


def test_the_pre_ranker_picks_from_deep_candidates(stack, stack_with, demo, cheap_first, tmp_path):
    trained = stack.train(
        "ltr", index=demo, judgments=cheap_first, out=tmp_path, folds=1, pre_rank=True, candidates=250
    )
    pipeline = stack_with(pre_ranker=trained.model, min_similarity=-1).pipeline(demo)
    (ranking,) = pipeline.run([Request("lamp")])
    assert [(step.name, len(step.ids)) for step in ranking.steps[2:]] == [
        ("hybrid", 250),
        ("match", 250),
        ("pre_rank", 100),
        ("rescore", 100),
        ("cross_encoder", 100),
    ]
    assert (
        set(ranking.steps[-1].scores)
        == set(ranking.step("pre_rank").ids[:30])
        != set(ranking.step("hybrid").ids[:30])
    )
    with pytest.raises(UsageError, match="pre_ranker"):
        stack_with(ltr=trained.model).pipeline(demo)


def test_nothing_of_the_users_is_replaced_and_nothing_seen_tests(trained, stack, stack_with, demo, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(UsageError, match="would be replaced"):
        stack.train("ltr", index=demo, out=tmp_path)
    with pytest.raises(DataError, match="trained on every judged query"):
        stack_with(ltr=trained.model).train("ltr", index=demo, out=tmp_path / "again")


def test_a_damaged_or_newer_model_is_named(trained, stack_with, demo, tmp_path):
    model = shutil.copytree(trained.model, tmp_path / "model")
    (model / "trees.txt").write_text((model / "trees.txt").read_text()[:3000])
    with pytest.raises(ModelError, match="cut short"):
        stack_with(ltr=model).pipeline(demo)
    (model / "ranker.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ModelError, match="newer esstack"):
        stack_with(ltr=model).pipeline(demo)


@given(st.lists(st.text("abc", min_size=1, max_size=5), min_size=10, unique=True), st.integers(2, 10))
def test_one_text_stays_in_one_fold_and_folds_are_even(texts, folds):
    numbers = np.argmax(splits([*texts, *(f" {text.upper()}" for text in texts)], folds, seed=1), axis=0)
    first, again = np.split(numbers, 2)
    assert (first == again).all() and np.ptp(np.bincount(first, minlength=folds)) <= 1
