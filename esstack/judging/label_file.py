"""The judge's table of labels, and the blind sample of it for people."""

import json
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from esstack.data.labels import MODEL_COLUMN
from esstack.data.tables.opening import open_table
from esstack.data.tables.table import Dialect
from esstack.data.tables.values import as_text
from esstack.data.tables.writing import restore, write_csv
from esstack.errors import UsageError
from esstack.evaluation.labelling import COLUMNS, DETAILS_COLUMN
from esstack.judging.jury import Jury, Ruling
from esstack.judging.pool import Case
from esstack.records import Product

# What a query was searched and weighted by, under the names that every table of judgments uses.
QUERY_COLUMNS = ["locale", "filters", "parameters", "tags", "traffic", "query_weight"]
JUDGE_COLUMNS = [MODEL_COLUMN, "confidence", "rubric"]


class LabelFile:
    """Rows that are there already are kept, with whatever people have changed or added."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: dict[tuple[str, str], dict[str, Any]] = {}
        self._headers = {name: name for name in [*COLUMNS, *JUDGE_COLUMNS, *QUERY_COLUMNS]}
        self._unkeyed: list[dict[str, Any]] = []
        check_csv(path)
        if path.exists():
            self._read()

    def has(self, case: Case) -> bool:
        return "grade" in self.rows.get(case.key, ())

    def check_judge(self, name: str, rubric: str) -> None:
        for row in self.rows.values():
            earlier = row.get(MODEL_COLUMN), row.get("rubric")
            if "grade" in row and earlier[0] and earlier != (name, rubric):
                other = "under another rubric" if earlier[0] == name else f"by {earlier[0]!r}"
                raise UsageError(f"{self.path} holds labels {other}. Choose another --out, or delete it.")

    def add(
        self, case: Case, product: Product, ruling: Ruling, jury: Jury, words: Mapping[float, str]
    ) -> None:
        query = case.query
        cells = [
            *(
                query.id,
                query.text,
                case.product,
                product.label,
                words.get(ruling.grade, f"{ruling.grade:g}"),
            ),
            *(jury.name, f"{ruling.confidence:.2f}", jury.rubric.version),
            *(
                query.locale,
                "; ".join(query.filters),
                json.dumps(query.parameters) if query.parameters else "",
            ),
            *("; ".join(query.tags), int(query.traffic) if query.traffic else "", query.weight or ""),
        ]
        row = dict(zip([*COLUMNS, *JUDGE_COLUMNS, *QUERY_COLUMNS], cells, strict=True))
        self.rows[case.key] = self.rows.get(case.key, {}) | {k: cell for k, cell in row.items() if cell != ""}

    def save(self) -> None:
        rows = [*self.rows.values(), *self._unkeyed]
        used = {*COLUMNS, *JUDGE_COLUMNS}.union(*rows)
        names = [name for name in self._headers if name in used]
        header = [self._headers[name] for name in names]
        write_csv(self.path, header, ([row.get(name, "") for name in names] for row in rows))

    def shuffled(self, seed: int) -> list[tuple[str, str]]:
        """The model-labelled pairs in random order, so that agreement on the first holds for the rest."""
        keys = sorted(key for key, row in self.rows.items() if MODEL_COLUMN in row)
        return random.Random(seed).sample(keys, len(keys))

    def write_blind(self, path: Path, details: Mapping[tuple[str, str], str]) -> None:
        """Tells neither the model's label nor the rank."""
        rows = [self.rows[key] | {"grade": "", DETAILS_COLUMN: text} for key, text in details.items()]
        names = [*COLUMNS, DETAILS_COLUMN, *(n for n in QUERY_COLUMNS[:4] if any(n in row for row in rows))]
        write_csv(path, names, ([row.get(name, "") for name in names] for row in rows))

    def _read(self) -> None:
        table, _ = open_table(self.path, {name: [name] for name in self._headers}, Dialect())
        if not {*COLUMNS, MODEL_COLUMN} <= table.headers.keys():
            raise UsageError(f"{self.path} was not written by `esstack judge`. Choose another --out.")
        self._headers |= table.headers
        for _, cells in table.rows():
            row = {name: restore(as_text(cell)) for name, cell in cells.items()}
            key = row.get("query_id", ""), row.get("product_id", "")
            if key in self.rows:
                self._unkeyed.append(row)
            else:
                self.rows[key] = row


def check_csv(path: Path) -> None:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise UsageError(f"{path} will be a CSV file, so its name must end in .csv.")
