"""The one store of labels: a CSV file that people, the page, `judge` and `clicks` may all change.

Each change reads the file again under a lock and merges into it, so that no one's label is lost. Rows and columns
that people added stay as they are.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import OutputError, UsageError
from esstack.core.field_names import match_roles
from esstack.core.files import locked, replacing
from esstack.data.judgment_files import JUDGMENT_ROLES, Labels, read_judgment_table
from esstack.data.labels import MODEL_COLUMN, MODEL_GRADE_COLUMN, is_same_grade, labelled_by
from esstack.data.merging import QueryLookup
from esstack.data.query_columns import QueryColumns, query_cells
from esstack.data.tables.opening import FORMATS, open_table
from esstack.data.tables.streams import DECOMPRESSORS
from esstack.data.tables.table import Dialect, Table
from esstack.data.tables.values import as_text
from esstack.data.tables.writing import restore, write_csv

NEEDED = ("query", "product_id", "grade")
PAIR_COLUMNS = ("query_id", "query", "product_id", "title", "grade")
"""What a file of pairs to label starts with."""
OF_A_MODEL = (MODEL_COLUMN, MODEL_GRADE_COLUMN, "confidence", "rubric")


@dataclass(frozen=True)
class Label:
    query: JudgedQuery
    product: str
    grade: str = ""
    """As it is written, a word or a number. Empty asks for one."""
    model: str = ""
    """Empty for a person."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Further cells, such as the product's title."""

    def grade_cells(self) -> dict[str, str]:
        source = {MODEL_COLUMN: self.model, MODEL_GRADE_COLUMN: self.grade} if self.model else {}
        return _filled({"grade": self.grade, **source, **self.notes})


@dataclass(eq=False)
class _Row:
    query: JudgedQuery
    cells: dict[str, str]
    """Only the filled ones, so a column's name is here just if this row has something in it."""

    @property
    def label(self) -> Label:
        cells = defaultdict(str, self.cells)
        model = labelled_by(cells[MODEL_COLUMN], cells["grade"], cells[MODEL_GRADE_COLUMN])
        return Label(self.query, cells["product_id"], cells["grade"], model, self.cells)

    @property
    def is_a_models(self) -> bool:
        """For certain. Where the model's own grade is not recorded, a person may have changed it."""
        return bool(self.label.model) and MODEL_GRADE_COLUMN in self.cells

    def take(self, label: Label) -> None:
        if self._yields_to(label):
            others = {name: cell for name, cell in self.cells.items() if name not in OF_A_MODEL}
            self.cells = others | label.grade_cells()
        new = query_cells(label.query)
        self.cells |= {name: new[name] for name in ("traffic", "query_weight") if new[name]}

    def _yields_to(self, label: Label) -> bool:
        held = self.label
        from_a_person = not label.model
        is_ungraded = not held.grade
        confirms_a_model = bool(held.model) and is_same_grade(held.grade, label.grade)
        return from_a_person or is_ungraded or self.is_a_models or confirms_a_model


class _EditedMeanwhile(Exception):
    """An editor takes no lock."""


class QrelsStore:
    def __init__(
        self, path: Path, columns: Sequence[str] = NEEDED, language: str = "en", *, private: bool = False
    ) -> None:
        """A new file starts with `columns`, and one that exists must have them."""
        if path.suffix.lower() in {*FORMATS, *DECOMPRESSORS} or path.is_dir():
            raise UsageError(f"{path} will be a CSV file, so its name must end in .csv.")
        self.path, self._columns, self._dialect = path, columns, Dialect(language=language)
        self._private = private

    @property
    def version(self) -> object:
        """Changes whenever the file does."""
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    def labels(self) -> list[Label]:
        return [row.label for row in self._rows(self._table())]

    def judgments(self, scale: Labels) -> Judgments:
        """As `--judgments` reads them."""
        table = self._table()
        if table is None:
            return Judgments([])
        return read_judgment_table(table, _roles(table), self._dialect, scale)

    def add(self, labels: Sequence[Label], *, in_place_of: str = "") -> None:
        """A person's label replaces any grade, and a model's only a model's.

        The other labels of the model `in_place_of` are removed.
        """
        self._change(lambda rows: self._merged(rows, labels, in_place_of))

    def start_over(self, labels: Sequence[Label]) -> bool:
        """Replaces a file of ungraded pairs. Returns False, and leaves it alone, once anyone has written in it."""
        return self._change(lambda rows: self._merged([], labels) if self._are_blank(rows) else None)

    def delete_if_blank(self) -> None:
        with self._exclusively():
            if self._are_blank(self._rows(self._table())):
                self.path.unlink(missing_ok=True)

    def _are_blank(self, rows: Sequence[_Row]) -> bool:
        ours = {*self._columns, *query_cells(JudgedQuery.of_text(""))} - {"grade"}
        return all(row.cells.keys() <= ours for row in rows)

    def _merged(self, rows: list[_Row], labels: Sequence[Label], in_place_of: str = "") -> list[_Row]:
        lookup, by_pair = QueryLookup(row.query for row in rows), defaultdict(list)
        for row in rows:
            by_pair[row.query.id, row.label.product].append(row)
        outdated = {row for row in rows if row.is_a_models and row.label.model == in_place_of}
        for label in labels:
            query = lookup.find(label.query) or label.query
            lookup.add(query)
            if not (held := by_pair[query.id, label.product]):
                id = {"query_id": query.id} if "query_id" in self._columns else {}
                held.append(_Row(query, _filled({"product_id": label.product, **query_cells(query), **id})))
                rows += held
            for row in held:
                row.take(label)
            outdated.difference_update(held)
        return [row for row in rows if row not in outdated]

    def _change(self, change: Callable[[list[_Row]], list[_Row] | None]) -> bool:
        with self._exclusively():
            while True:
                version, table = self.version, self._table()
                if (rows := change(self._rows(table))) is None:
                    return False
                with suppress(_EditedMeanwhile):
                    self._write(rows, table, version)
                    return True

    def _write(self, rows: Sequence[_Row], table: Table | None, version: object) -> None:
        headers = dict(table.headers) if table else {name: name for name in self._columns}
        headers |= {name: name for row in rows for name in row.cells if name not in headers}
        grid = ([row.cells.get(name, "") for name in headers] for row in rows)
        with replacing(self.path) as scratch:
            write_csv(scratch, list(headers.values()), grid)
            if self._private:
                scratch.chmod(0o600)
            if self.version != version:
                raise _EditedMeanwhile

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        real = self.path.resolve()
        try:
            with locked(real.with_name(f".{real.name}.lock"), f"writing {self.path}"):
                yield
        except OSError as error:
            raise OutputError.impersonal(f"Cannot write {self.path}: {error.strerror or error}.") from error

    def _table(self) -> Table | None:
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        table, _ = open_table(self.path, {name: [name] for name in self._columns}, self._dialect)
        if missing := [name for name in self._columns if name not in table.headers]:
            raise UsageError(
                f"{self.path} was not written by this command: it lacks the columns {', '.join(missing)}. "
                "Choose another name."
            )
        return table

    def _rows(self, table: Table | None) -> list[_Row]:
        if table is None:
            return []
        columns = QueryColumns(table, _roles(table), self._dialect)
        return [
            _Row(
                columns.query_as_first_spelt(number, cells),
                {name: restore(as_text(cell)) for name, cell in cells.items()},
            )
            for number, cells in table.rows()
        ]


def _roles(table: Table) -> dict[str, str]:
    return match_roles(list(table.headers), JUDGMENT_ROLES, {})


def _filled(cells: Mapping[str, str]) -> dict[str, str]:
    return {name: cell for name, cell in cells.items() if cell}
