"""Wayfair's WANDS: three tab-separated files."""

from collections.abc import Iterator
from pathlib import Path

from esstack.data.catalogue import AttributeType, Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.labels import WANDS_LABELS, gather, grade_of, sample_queries
from esstack.data.rows import delimited_rows
from esstack.records import JudgedQuery, Judgments, Product

NUMBERS: dict[str, AttributeType] = dict.fromkeys(
    ("rating_count", "average_rating", "review_count"), "number"
)


def read_wands(path: Path, selection: Selection) -> Catalogue | None:
    if not (path / "product.csv").exists():
        return None
    locale = selection.locales[0]

    def products() -> Iterator[Product]:
        for _, row in delimited_rows(path / "product.csv", ["product_id", "product_name"]):
            yield Product(
                row["product_id"],
                title=clean(row["product_name"]),
                category=clean(row.get("product_class")),
                description=clean(
                    f"{row.get('product_description', '')} {row.get('product_features', '').replace('|', ' ')}"
                ),
                locale=locale,
                attributes={name: float(row[name]) for name in NUMBERS if row.get(name)},
            )

    grades = gather(
        (row["query_id"], row["product_id"], grade_of(row["label"], WANDS_LABELS, where))
        for where, row in delimited_rows(path / "label.csv", ["query_id", "product_id", "label"])
    )
    queries = [
        JudgedQuery(row["query_id"], row["query"], grades.get(row["query_id"], {}), locale)
        for _, row in delimited_rows(path / "query.csv", ["query_id", "query"])
    ]
    queries = sample_queries(queries, selection.sample, selection.seed)
    judgments = Judgments(queries, WANDS_LABELS, "Wayfair WANDS (Chen et al., 2022)")
    size = sum(1 for _ in delimited_rows(path / "product.csv", []))
    return Catalogue("WANDS", products, size, (locale,), attributes=NUMBERS, judgments=judgments)
