"""The small invented catalogue that ships with esstack. It shows that the stack runs; it is no benchmark."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esstack.core import TEXT_FIELDS, AttributeType, JudgedQuery, Judgments, Product
from esstack.core.errors import UsageError
from esstack.core.languages import language_of
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.labels import ESCI_LABELS, esci_grade, gather, sample_queries
from esstack.data.rows import Rows

FOLDER = Path(__file__).parent / "sample"
ATTRIBUTES: dict[str, AttributeType] = {"price": "number", "stock": "number"}


def read_sample(selection: Selection) -> Catalogue:
    if language_of(selection.locale) != "en":
        raise UsageError("The bundled sample is in English.")

    def products() -> Iterator[Product]:
        for _, row in Rows(FOLDER / "products.jsonl", []):
            text: dict[str, Any] = {field: clean(row[field]) for field in TEXT_FIELDS}
            yield Product(
                row["id"], locale="us", attributes={name: float(row[name]) for name in ATTRIBUTES}, **text
            )

    grades = gather(
        (row["query_id"], row["product_id"], esci_grade(row["label"], where))
        for where, row in Rows(FOLDER / "judgments.tsv", [])
    )
    queries = [
        JudgedQuery(row["query_id"], row["query"], grades[row["query_id"]], "us")
        for _, row in Rows(FOLDER / "queries.tsv", [])
    ]
    queries = sample_queries(queries, selection.sample, selection.seed)
    judgments = Judgments(queries, ESCI_LABELS, "bundled sample, model-labelled; no benchmark")
    size = sum(1 for _ in products())
    return Catalogue("bundled sample", products, size, ("us",), attributes=ATTRIBUTES, judgments=judgments)
