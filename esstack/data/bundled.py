"""The small invented catalogue that ships with esstack. It shows that the stack runs; it is no benchmark."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esstack.data.catalogue import AttributeType, Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.labels import ESCI_LABELS, gather, grade_of, sample_queries
from esstack.data.rows import delimited_rows, json_rows
from esstack.records import TEXT_FIELDS, JudgedQuery, Judgments, Product

FOLDER = Path(__file__).parent / "sample"
ATTRIBUTES: dict[str, AttributeType] = {"price": "number", "stock": "number"}


def read_sample(selection: Selection) -> Catalogue:
    def products() -> Iterator[Product]:
        for _, row in json_rows(FOLDER / "products.jsonl", []):
            text: dict[str, Any] = {field: clean(row[field]) for field in TEXT_FIELDS}
            yield Product(row["id"], locale="us", attributes={name: row[name] for name in ATTRIBUTES}, **text)

    grades = gather(
        (row["query_id"], row["product_id"], grade_of(row["label"], ESCI_LABELS, where))
        for where, row in delimited_rows(FOLDER / "judgments.tsv", [])
    )
    queries = [
        JudgedQuery(row["query_id"], row["query"], grades[row["query_id"]], "us")
        for _, row in delimited_rows(FOLDER / "queries.tsv", [])
    ]
    queries = sample_queries(queries, selection.sample, selection.seed)
    judgments = Judgments(queries, ESCI_LABELS, "bundled sample, model-labelled; no benchmark")
    size = sum(1 for _ in products())
    return Catalogue("bundled sample", products, size, ("us",), attributes=ATTRIBUTES, judgments=judgments)
