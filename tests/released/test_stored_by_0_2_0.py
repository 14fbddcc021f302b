"""What version 0.2.0 stored opens whole. The default ranking may change, so none of its orders or scores is pinned."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.llm_servers import obliging_ollama
from tests.support.service import search, serving

QUICK = "--reranker", "none", "--understand", "none"
LABEL_FILES = ["grades.csv", "model-labels.csv", "after/to-label.csv", "clicks/click-judgments.csv"]
PRODUCT_FIELDS = ["title", "brand", "color", "category", "bullets", "description", "locale", "attributes"]
QUERY_FIELDS = ["text", "filters", "grades", "by_model", "traffic"]


@pytest.fixture(autouse=True)
def _in_a_copy_of_what_was_stored(release, notes, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release.stored, tmp_path / "stored"))


def products(stack, index):
    return {
        product.id: {"id": product.id, **{name: getattr(product, name) for name in PRODUCT_FIELDS}}
        for product in stack.pipeline(index).index.products()
    }


def labels(queries):
    """Each pair's grade, the model that gave it or None for a person, and its query's traffic."""
    return {
        (query["text"], *query["filters"], id): (grade, query["by_model"].get(id), query["traffic"])
        for query in queries
        for id, grade in query["grades"].items()
    }


def labels_in(stack, index, source=None):
    queries = stack.judgments(index, source).queries
    return labels({name: getattr(query, name) for name in QUERY_FIELDS} for query in queries)


def found(stack, text, index, **options):
    return [hit.id for hit in stack.search(text, index=index, **options)]


def test_an_index_has_its_products_and_judgments(stack, release, notes):
    assert len(notes["products"]["sample"]) == 300
    assert products(stack, release.sample) == notes["products"]["sample"]
    assert labels_in(stack, release.sample) == labels(notes["labels"]["stored"])
    assert [query.id for query in stack.judgments(release.sample).queries] == [
        query["id"] for query in notes["labels"]["stored"]
    ]


@pytest.mark.parametrize("stage", ["bm25", "dense", "hybrid", None])
def test_an_index_is_searched_at_every_stage(stack, release, notes, stage):
    title = notes["products"]["sample"]["P003"]["title"]
    assert "P003" in found(stack, title, release.sample, stage=stage, top=3)


def test_an_index_gives_suggestions(stack, release):
    assert "coffee table" in stack.suggest("coffee t", index=release.sample)


def test_an_index_is_filtered_updated_rolled_back_and_built_again(cli, stack, release, notes):
    shop, held = release.shop, notes["products"]["shop"]
    assert products(stack, shop) == held
    for filter in ("brand=émile", "category=sale", "added<2025-02-01", "organic=true", "tags=red", "stock>0"):
        assert found(stack, "mug", shop, filters=[filter]) == ["001"]

    Path("change.csv").write_text("Ref,Name,Price\n002,Copper kettle,99\n004,Milk jug,5\n")
    report = cli.json("update", "change.csv", "--index", shop)
    assert (report["changed"], report["added"]) == (1, 1)
    cli("delete", "003", "--index", shop)
    now = products(stack, shop)
    assert (sorted(now), now["001"]) == (["001", "002", "004"], held["001"])
    assert now["002"]["attributes"] == held["002"]["attributes"] | {"price": 99}
    assert found(stack, "copper", shop, stage="bm25") == ["002"]

    cli("rollback", "--index", shop)
    assert products(stack, shop) == notes["products"]["previous"]
    cli("ingest", "shop.csv", "--index", shop)  # The id's column is remembered.
    assert sorted(products(stack, shop)) == ["001", "002", "003"]


@pytest.mark.parametrize("file", LABEL_FILES)
def test_labels_keep_their_grades_and_who_gave_them(stack, release, notes, file):
    """A file's labels may be joined by those of the index."""
    stored, noted = labels(notes["labels"]["stored"]), labels(notes["labels"][file])
    read = labels_in(stack, release.sample, file)
    assert noted.items() - stored.items()
    assert noted.items() <= read.items() <= (stored | noted).items()


def test_the_judge_goes_on_with_its_file(stack, stack_with, release, notes):
    with obliging_ollama() as llm:
        judge = stack_with(reranker="none", llm_url=llm.url, llm_cache=False)
        queries = ["Steel Kettle", "=red mug", "desk lamp"]
        judge.judge(
            index=release.sample, out="model-labels.csv", llm="ollama:qwen3:4b", queries=queries, top=3
        )
    read = labels_in(stack, release.sample, "model-labels.csv")
    assert labels(notes["labels"]["model-labels.csv"]).items() <= read.items()
    assert any(pair[0] == "desk lamp" for pair in read)


def test_the_service_goes_on_with_its_grades_and_click_log(stack, stack_with, release, notes):
    logged = Path("clicks.jsonl").read_bytes()
    with serving(stack_with(reranker="none", click_log="clicks.jsonl"), release.sample, Path.cwd()) as client:
        client.post("/grades", json={"query": "lamp", "id": "P005", "grade": 2}).raise_for_status()
        search(client, "lamp")
    read = labels_in(stack, release.sample, "grades.csv")
    assert labels(notes["labels"]["grades.csv"]).items() <= read.items()
    assert read["lamp", "P005"][:2] == (2, None)
    assert Path("clicks.jsonl").read_bytes().startswith(logged)
    assert Path("clicks.jsonl").stat().st_size > len(logged)


@pytest.mark.parametrize("out", ["clicks", "elsewhere"])
def test_a_click_log_gives_the_same_judgments(cli, stack, release, notes, out):
    cli("clicks", "clicks.jsonl", "--index", release.sample, "--out", out, "--assume-bias", 1, *QUICK)
    read = labels_in(stack, release.sample, f"{out}/click-judgments.csv")
    assert labels(notes["labels"]["clicks/click-judgments.csv"]).items() <= read.items()


def test_results_compare_as_they_did(cli, notes):
    assert {noted["verdict"] for noted in notes["comparisons"]} == {"better", "worse"}
    for noted in notes["comparisons"]:
        compared = cli.json("compare", *noted["sides"])
        for name in ("verdict", "stage", "a", "b", "wins", "ties", "losses"):
            assert compared[name] == pytest.approx(noted[name]), name


def test_results_are_repeated_from_their_record(cli):
    before = json.loads(Path("before/metrics.json").read_text())
    again = cli.json("evaluate", "--rerun", "before", "--out", "again")
    for name in ("index", "queries", "labels", "gains"):
        assert again["protocol"][name] == before["protocol"][name]
    for name in ("reranker", "dense_weight"):
        assert again["record"]["settings"][name] == before["record"]["settings"][name]
    assert cli.json("compare", "again", "after")["b"] == pytest.approx(
        cli.json("compare", "before", "after")["b"]
    )


def test_evaluate_writes_again_into_a_results_folder_and_spares_its_labels(cli, stack, release, notes):
    cli("evaluate", "--index", release.sample, "--out", "after", "--sample", 10, *QUICK)
    compared = cli.json("compare", "after/runs/bm25.trec", "after")
    assert (compared["stage"], compared["wins"] + compared["ties"] + compared["losses"]) == ("match", 10)
    read = labels_in(stack, release.sample, "after/to-label.csv")
    assert labels(notes["labels"]["after/to-label.csv"]).items() <= read.items()


def check_tuned_settings(stack_with, index):
    tuned = stack_with(config="tuned/esstack.toml")
    sofas = found(tuned, "sofa", index, top=30)
    assert (sofas[0], "P004" in sofas) == ("P002", False)
    assert "kettle" in tuned.search("zzyzx", index=index, stage="bm25")[0].product.text().lower()
    assert "cross_encoder" not in tuned.search("mug", index=index)[0].stages


def test_tuned_settings_apply_and_are_tuned_again(cli, stack_with, release):
    check_tuned_settings(stack_with, release.sample)
    earlier = shutil.copy(
        "tuned/esstack.toml", "tuned/earlier.toml"
    )  # A command never replaces what it reads.
    cli("tune", "--index", release.sample, "--config", earlier, "--out", "tuned", "--sample", 10)
    check_tuned_settings(stack_with, release.sample)


@pytest.mark.parametrize(
    ("folder", "stage"),
    [("ltr", "ltr"), ("pre_ranker", "pre_rank"), ("clicks", "ltr"), ("personal", "personal")],
)
def test_a_trained_model_ranks(stack_with, release, folder, stage):
    trained = stack_with(config=f"trained/{folder}/esstack.toml")
    hits = trained.search("sofa", index=release.sample, history=["P118"] if stage == "personal" else [])
    assert not hits.ranking.fallbacks
    assert len({hit.stages[stage].score for hit in hits} - {None}) > 1


def test_a_model_remembers_the_queries_that_it_learnt_from(stack_with, release):
    results = stack_with(config="trained/ltr/esstack.toml").evaluate(index=release.sample)
    assert results.protocol["trained_queries"] == 20


@pytest.mark.parametrize(
    "arguments",
    [("ltr", "--folds", 1), ("clicks", "impressions.csv", "--assume-bias", 1), ("personal", "visits.csv")],
    ids=lambda arguments: arguments[0],
)
def test_train_writes_again_into_a_models_folder(cli, stack_with, release, arguments):
    out = Path("trained", arguments[0])
    card = cli.json("train", *arguments, "--index", release.sample, "--out", out, "--set", "depth=20", *QUICK)
    assert Path(card["model"]).is_relative_to(out.absolute())
    assert found(stack_with(config=out / "esstack.toml"), "sofa", release.sample)


@pytest.mark.slow
def test_a_fine_tuned_reranker_ranks(stack_with, release):
    release.store("reranker")
    folder = shutil.move(release.stored / "trained" / "reranker", Path.cwd())
    trained = stack_with(config=Path(folder, "esstack.toml"))
    hits = trained.search("sofa", index=release.sample, top=5)
    assert Path(trained.settings.reranker).parent == Path(folder)
    assert not hits.ranking.fallbacks
    assert len({hit.stages["cross_encoder"].score for hit in hits}) > 1
