"""Wayfair's WANDS: three tab-separated files."""

from collections.abc import Iterator
from pathlib import Path

from esstack.core import AttributeType, JudgedQuery, Judgments, Product
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.labels import WANDS_LABELS, gather, sample_queries, wands_grade
from esstack.data.rows import Rows
from esstack.data.trec import number

NUMBERS: dict[str, AttributeType] = dict.fromkeys(
    ("rating_count", "average_rating", "review_count"), "number"
)


def read_wands(path: Path, selection: Selection) -> Catalogue | None:
    if not (path / "product.csv").exists():
        return None
    locale = selection.locale
    listings = Rows(path / "product.csv", ["product_name"], filled=["product_id"])

    def products() -> Iterator[Product]:
        for where, row in listings:
            yield Product(
                row["product_id"],
                title=clean(row["product_name"]),
                category=clean(row["product_class"]),
                description=clean(
                    f"{row['product_description']} {row['product_features'].replace('|', ' ')}"
                ),
                locale=locale,
                attributes={name: number(row[name], where) for name in NUMBERS if row[name]},
            )

    grades = gather(
        (row["query_id"], row["product_id"], wands_grade(row["label"], where))
        for where, row in Rows(path / "label.csv", [], filled=["query_id", "product_id", "label"])
    )
    queries = [
        JudgedQuery(row["query_id"], row["query"], grades.get(row["query_id"], {}), locale)
        for _, row in Rows(path / "query.csv", [], filled=["query_id", "query"])
    ]
    queries = sample_queries(queries, selection.sample, selection.seed)
    judgments = Judgments(queries, WANDS_LABELS, "Wayfair WANDS (Chen et al., 2022)")
    return Catalogue("WANDS", products, listings.count(), (locale,), attributes=NUMBERS, judgments=judgments)
