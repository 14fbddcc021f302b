"""Any data set in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv."""

from collections.abc import Iterator
from pathlib import Path

from esstack.core import JudgedQuery, Judgments, Product
from esstack.core.errors import DataError
from esstack.data.catalogue import Catalogue, Selection
from esstack.data.cleaning import clean
from esstack.data.labels import gather, sample_queries
from esstack.data.rows import Rows
from esstack.data.trec import number


def read_beir(path: Path, selection: Selection) -> Catalogue | None:
    if not (path / "corpus.jsonl").exists():
        return None
    locale = selection.locale
    corpus = Rows(path / "corpus.jsonl", ["text"], filled=["id"])

    def products() -> Iterator[Product]:
        for _, row in corpus:
            yield Product(row["id"], clean(row["title"]), description=clean(row["text"]), locale=locale)

    splits = {file.stem: file for file in sorted(path.glob("qrels/*.tsv"))}
    files = [file for split, file in splits.items() if selection.split in (split, "all")]
    if not files:
        raise DataError(
            f"{path}/qrels has no split '{selection.split}'. It has: {', '.join(splits) or 'none'}."
        )
    grades = gather(
        (row["query_id"], row["corpus_id"], number(row["score"], where))
        for file in files
        for where, row in Rows(file, [], filled=["query_id", "corpus_id", "score"])
    )
    texts = {row["id"]: row["text"] for _, row in Rows(path / "queries.jsonl", [], filled=["id", "text"])}
    if unknown := [id for id in grades if id not in texts]:
        raise DataError(f"{len(unknown)} judged queries are not in queries.jsonl, such as '{unknown[0]}'.")
    queries = [JudgedQuery(id, texts[id], judged, locale) for id, judged in grades.items()]
    name = f"BEIR {path.resolve().name}"
    judgments = Judgments(sample_queries(queries, selection.sample, selection.seed), origin=name)
    return Catalogue(name, products, corpus.count(), (locale,), "passages", judgments=judgments)
