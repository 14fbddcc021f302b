"""Amazon's Shopping Queries data set: its official files, or the mirror with one joined table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from esstack.core import JudgedQuery, Judgments, Product
from esstack.core.errors import DataError
from esstack.core.files import fingerprint
from esstack.core.languages import language_of
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.labels import ESCI_LABELS, esci_grade, gather, sample_queries
from esstack.data.rows import Rows
from esstack.data.tables.parquet import Row, parquet_columns, parquet_rows

EXAMPLES_FILE = "shopping_queries_dataset_examples.parquet"
PRODUCTS_FILE = "shopping_queries_dataset_products.parquet"
SOURCES_FILE = "shopping_queries_dataset_sources.csv"

LOCALES = {"en": "us", "es": "es", "ja": "jp"}
KEY_COLUMNS = ("product_locale", "product_id")
TEXT_COLUMNS = {
    "title": "product_title",
    "brand": "product_brand",
    "color": "product_color",
    "bullets": "product_bullet_point",
    "description": "product_description",
}


def read_esci(path: Path, selection: Selection) -> Catalogue | None:
    if (path / EXAMPLES_FILE).exists() or (path / PRODUCTS_FILE).exists():
        example_files, product_files = [path / EXAMPLES_FILE], [path / PRODUCTS_FILE]
    elif joined := _joined_tables(path):
        example_files = product_files = joined
    else:
        return None

    locales = _locales(selection.locales)
    queries = _read_queries(example_files, locales, selection, _read_sources(path / SOURCES_FILE))
    queries = sample_queries(queries, selection.sample, selection.seed)
    judged = {(query.locale, id) for query in queries for id in query.grades}

    def rows(columns: Sequence[str]) -> Iterator[Row]:
        seen: set[tuple[str, str]] = set()
        for file in product_files:
            for row in parquet_rows(file, [*KEY_COLUMNS, *columns], _is_one_of("product_locale", locales)):
                key = row["product_locale"], row["product_id"]
                if key not in seen and (selection.sample is None or key in judged):
                    if product_files is example_files:  # The joined table repeats a product for each query.
                        seen.add(key)
                    yield row

    def products() -> Iterator[Product]:
        for row in rows(list(TEXT_COLUMNS.values())):
            text: dict[str, Any] = {field: clean(row[column]) for field, column in TEXT_COLUMNS.items()}
            yield Product(row["product_id"], locale=row["product_locale"], **text)

    judgments = Judgments(queries, ESCI_LABELS, "Amazon ESCI (Reddy et al., 2022)")
    return Catalogue("ESCI", products, sum(1 for _ in rows([])), locales, judgments=judgments)


def _joined_tables(path: Path) -> list[Path]:
    files = sorted([*path.glob("*.parquet"), *path.glob("data/*.parquet")]) if path.is_dir() else [path]
    return [
        file
        for file in files
        if file.suffix == ".parquet" and {"esci_label", "product_title"} <= set(parquet_columns(file))
    ]


def _locales(wanted: Sequence[str]) -> tuple[str, ...]:
    if "all" in wanted:
        return tuple(LOCALES.values())
    if unknown := [locale for locale in wanted if language_of(locale) not in LOCALES]:
        raise DataError(f"ESCI has the locales us, es and jp, not {', '.join(unknown)}.")
    return tuple(dict.fromkeys(LOCALES[language_of(locale)] for locale in wanted))


def _read_queries(
    files: Sequence[Path], locales: Sequence[str], selection: Selection, sources: dict[str, str]
) -> list[JudgedQuery]:
    asked: dict[str, tuple[str, str]] = {}

    def judged_pairs() -> Iterator[tuple[str, str, float]]:
        for file in files:
            for row in _example_rows(file, locales, selection):
                query = row["query"], row["product_locale"]
                id = fingerprint(query) if row["query_id"] is None else str(row["query_id"])
                if asked.setdefault(id, query)[1] != query[1]:  # One id in two locales is two queries.
                    id = f"{id}-{query[1]}"
                    asked[id] = query
                yield id, row["product_id"], esci_grade(row["esci_label"], file.name)

    grades = gather(judged_pairs())
    if not grades:
        raise DataError(
            f"No ESCI query has locale {', '.join(locales)}, split '{selection.split}' and version "
            f"'{selection.version}'. Try another --locale, --split or --version."
        )
    return [
        JudgedQuery(id, text, grades[id], locale, (sources[id],) if id in sources else ())
        for id, (text, locale) in asked.items()
    ]


def _example_rows(file: Path, locales: Sequence[str], selection: Selection) -> Iterator[Row]:
    available = parquet_columns(file)
    wanted: dict[str, Any] = {"product_locale": locales, f"{selection.version}_version": [1]}
    if selection.split != "all":
        wanted["split"] = [selection.split]
        # The mirror has no split column; it names its files train-... and test-....
        named_split = file.stem.split("-")[0]
        if "split" not in available and named_split in {"train", "test"} - {selection.split}:
            return
    filters = [name for name in wanted if name in available]
    keep = _is_one_of("product_locale", locales)
    for name in filters:
        keep &= _is_one_of(name, [*wanted[name], None])
    columns = dict.fromkeys(["query", "query_id", "esci_label", *KEY_COLUMNS, *filters])
    yield from parquet_rows(file, list(columns), keep)


def _is_one_of(column: str, values: Sequence[Any]) -> Any:
    import pyarrow.compute

    return pyarrow.compute.field(column).isin(list(values))


def _read_sources(path: Path) -> dict[str, str]:
    rows = Rows(path, ["query_id", "source"]) if path.exists() else ()
    return {row["query_id"]: row["source"] for _, row in rows}
