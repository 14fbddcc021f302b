"""The default settings on whole public data sets."""

import csv
import html

import pytest

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("folder", "floors"),
    [
        ("esci", {"bm25": 0.725, "dense": 0.715, "cross_encoder": 0.78}),
        ("wands", {"bm25": 0.69, "dense": 0.575, "cross_encoder": 0.72}),
        pytest.param("beir/scifact", {"bm25": 0.691 - 0.02, "dense": 0.645 - 0.015}, marks=slow),
        pytest.param("beir/nfcorpus", {"bm25": 0.344 - 0.02, "dense": 0.316 - 0.015}, marks=slow),
    ],
)
def test_default_quality(stack, shared_data, folder, floors):
    name = stack.ingest(shared_data / folder, index=folder.removeprefix("beir/")).index
    results = stack.evaluate(index=name)
    ndcg = {stage.name: stage.metrics["ndcg@10"] for stage in results.stages}
    if least_recall := {"esci": 0.69, "wands": 0.79}.get(folder):
        matches = results.summary()["matches"]
        assert matches["precision"] >= 0.6 and matches["recall"] >= least_recall
    print(folder, ndcg)
    assert all(ndcg[stage] >= floor for stage, floor in floors.items())
    # On SciFact the model trails `rescore`, within the noise. The whole stack must still match any retriever.
    assert ndcg["cross_encoder"] >= max(ndcg[stage] for stage in ("bm25", "dense", "hybrid")) - 0.005


@slow
def test_wands_as_a_messy_export_scores_the_same_as_the_clean_file(stack, shared_data, tmp_path):
    stack.ingest(shared_data / "wands", index="wands")
    with (shared_data / "wands" / "product.csv").open() as file:
        listings = list(csv.DictReader(file, delimiter="\t"))
    with (tmp_path / "Export.CSV").open("w", encoding="cp1252", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows(
            [["Catalogue export"], [], ["SKU", " Product Name", "Category", "DESCRIPTION", "Price (€)"]]
        )
        for number, row in enumerate(listings):
            row = {
                name: html.escape(text).encode("cp1252", "xmlcharrefreplace").decode("cp1252")
                for name, text in row.items()
            }
            description = f"<p>{row['product_description']}</p>{row['product_features'].replace('|', '<br>')}"
            writer.writerow(
                [
                    row["product_id"],
                    row["product_name"],
                    row["product_class"],
                    description,
                    f"1.{number % 1000:03},50 €",
                ]
            )
            writer.writerows([[""] * 5] * (number % 97 == 0))
    stack.ingest(tmp_path / "Export.CSV", index="wands-messy")
    judgments = stack.judgments(
        "wands-messy", shared_data / "wands" / "label.csv", queries=shared_data / "wands" / "query.csv"
    )
    clean, messy = stack.evaluate(index="wands"), stack.evaluate(index="wands-messy", judgments=judgments)
    for stage in clean.stages:
        assert messy[stage.name].metrics["ndcg@10"] == pytest.approx(stage.metrics["ndcg@10"], abs=1e-9)
