"""A user's own judgments: a table, TREC qrels or a Quepid export."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from esstack.core import JudgedQuery, Judgments
from esstack.core.errors import DataError, UsageError
from esstack.core.field_names import PRODUCT_ROLES, column_name, match_roles
from esstack.core.progress import log
from esstack.data.labels import MODEL_COLUMN, MODEL_GRADE_COLUMN, SCALES, gather, label_grades, labelled_by
from esstack.data.merging import corrected, merge
from esstack.data.quepid import as_ratings, is_quepid_csv, read_quepid
from esstack.data.query_columns import QUERY_ROLES, QueryColumns, number_column
from esstack.data.tables.in_memory import Records, Source, TableSource, as_source
from esstack.data.tables.opening import FORMATS, open_table, report_roles, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import Dialect, Table, has_header
from esstack.data.tables.values import BLANKS, as_text, number_readings
from esstack.data.tables.writing import restore
from esstack.data.trec import read_qrels

JUDGMENT_ROLES = QUERY_ROLES | {
    "id": ["product_id", "doc_id", "document_id", "corpus_id", "docno", "docid",
           *PRODUCT_ROLES["id"][2:], "product", "doc", "id"],
    "grade": ["grade", "relevance", "judgment", "judgement", "esci_label", "label", "rel", "gain", "rating", "score"],
    "model": [MODEL_COLUMN],
    "model_grade": [MODEL_GRADE_COLUMN],
}  # fmt: skip
Labels = Mapping[float, str]
Qrels = Mapping[str, Mapping[str, Any]]
"""Grades by query, then by product. A query is its text, unless a list of queries has that id."""
JudgmentSource = Judgments | Qrels | TableSource | Sequence[TableSource] | None
"""Several add to each other in order. None takes those stored with the index."""


def read_judgments(
    sources: Sequence[Source],
    dialect: Dialect,
    *,
    labels: Labels | None = None,
    columns: Mapping[str, str] | None = None,
) -> Judgments:
    """Later files add to earlier ones. `labels` is the scale to prefer for label words. A query may lack its text."""
    merged = Judgments([], {}, "")
    for source in sources:
        merged = merge(merged, read_judgment_file(source, dialect, merged.labels or labels or {}, columns))
    if not any(query.grades for query in merged.queries):
        raise DataError(f"There are no grades in {', '.join(source.name for source in sources)}.")
    return merged


def read_judgment_file(
    source: Source, dialect: Dialect, labels: Labels, columns: Mapping[str, str] | None = None
) -> Judgments:
    if not isinstance(source, Path):
        return _from_table(open_table(source, JUDGMENT_ROLES, dialect, columns)[0], dialect, labels, columns)
    if not source.is_file():
        raise DataError(f"{source} is not a file.")
    if not columns and _is_trec(source, dialect):
        queries = [JudgedQuery(id, "", grades) for id, grades in read_qrels(source, dialect).items()]
        return Judgments(queries, {}, source.name, (source,))
    table = read_quepid(source, dialect) or open_table(source, JUDGMENT_ROLES, dialect, columns)[0]
    return replace(_from_table(table, dialect, labels, columns), files=(source,))


def _is_trec(path: Path, dialect: Dialect) -> bool:
    if format_suffix(path) in FORMATS:
        return False
    top = list(islice(filter(str.strip, text_lines(path, text_encoding(path, dialect))), 30))
    rows = [line.split() for line in top if not line.startswith("#")]
    return bool(rows) and all(len(row) == 4 for row in rows[:3]) and not has_header(top, JUDGMENT_ROLES)


def _from_table(
    table: Table, dialect: Dialect, labels: Labels, columns: Mapping[str, str] | None
) -> Judgments:
    chosen = {role: column_name(header) for role, header in (columns or {}).items()}
    if not chosen and is_quepid_csv(table, JUDGMENT_ROLES):
        table = as_ratings(table)
    roles = match_roles(list(table.headers), JUDGMENT_ROLES, chosen)
    for role in ("id", "grade", *([] if "query_id" in roles else ["query"])):
        require_role(table, roles, role)
    report_roles(table, roles)
    return read_judgment_table(table, roles, dialect, labels)


def read_judgment_table(
    table: Table, roles: Mapping[str, str], dialect: Dialect, labels: Labels
) -> Judgments:
    grade_of, labels = _grade_reader(table, roles["grade"], dialect, labels)
    query_columns = QueryColumns(table, roles, dialect)
    queries: dict[str, JudgedQuery] = {}
    pairs, model_pairs, ungraded = [], [], 0
    models: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for number, cells in table.rows():
        query = query_columns.query_as_first_spelt(number, cells)
        known = queries.setdefault(query.id, query)
        if query.text and known.text != query.text:
            raise DataError(
                f"{table.where(number)}: query {query.id} is '{query.text}' here, but '{known.text}' above."
            )
        if (query.filters, query.locale, query.parameters) not in (
            (known.filters, known.locale, known.parameters),
            ((), "", {}),
        ):
            raise DataError(
                f"{table.where(number)}: query {query.id} has other filters, locale or parameters above."
            )
        queries[query.id] = replace(
            known,
            traffic=query.traffic if known.traffic is None else known.traffic,
            weight=query.weight if known.weight is None else known.weight,
        )
        grade = grade_of(cells[roles["grade"]]) if roles["grade"] in cells else None
        if grade is None:
            ungraded += 1
        elif roles["id"] not in cells:
            raise DataError(f"{table.where(number)} has a grade but no product id.")
        else:
            product = restore(as_text(cells[roles["id"]]))
            written = (
                as_text(cells.get(roles.get(role, ""), "")) for role in ("model", "grade", "model_grade")
            )
            if model := labelled_by(*written):
                models[query.id][product] = "".join(filter(str.isprintable, model))
                model_pairs.append((query.id, product, float(grade)))
            else:
                pairs.append((query.id, product, float(grade)))
    if ungraded:
        log.info("%s rows of %s have no grade, and stay unjudged.", f"{ungraded:,}", table.name)
    grades, model_grades = gather(pairs), gather(model_pairs)
    graded = [
        corrected(
            replace(query, grades=grades.get(id, {})),
            replace(query, grades=model_grades.get(id, {}), by_model=models[id]),
        )
        for id, query in queries.items()
    ]
    return Judgments(graded, labels, table.name)


def _grade_reader(
    table: Table, column: str, dialect: Dialect, preferred: Labels
) -> tuple[Callable[[Any], Any], Labels]:
    first_rows = {
        _word(cells[column]): number for number, cells in reversed(list(table.rows())) if column in cells
    }
    words = {word for word in first_rows if word not in BLANKS and not number_readings(word)}
    if not words:
        return number_column(table, column, dialect).value, {}
    used = set(first_rows) - BLANKS
    scale = max([preferred, *SCALES], key=lambda labels: len(used & set(label_grades(labels))))
    grades = label_grades(scale) | {f"{grade:g}": grade for grade in scale}
    if strangers := sorted(used - set(grades), key=lambda word: (word not in words, first_rows[word])):
        raise DataError(
            f"{table.where(first_rows[strangers[0]])}: the label '{strangers[0]}' does not fit. Use numbers, or "
            f"one set of words: {'; '.join(', '.join(labels.values()) for labels in SCALES)}."
        )
    return lambda cell: grades.get(_word(cell)), scale


def _word(cell: Any) -> str:
    return " ".join(as_text(cell).lower().replace("_", " ").split())


def judgment_sources(given: Any, *, by_id: bool = True) -> list[Source]:
    """Empty if none are named."""
    if isinstance(given, Mapping):
        if not all(isinstance(grades, Mapping) for grades in given.values()):
            raise UsageError('A dict of judgments has grades by query, then by product: {"mug": {"P1": 3}}.')
        key = "query_id" if by_id else "query"
        rows = [
            {key: q, "id": id, "grade": grade} for q, grades in given.items() for id, grade in grades.items()
        ]
        return [Records("the dict", rows)]
    if given is None or (
        isinstance(given, list | tuple) and not any(isinstance(part, Mapping) for part in given)
    ):
        return list(map(as_source, given or ()))
    return [as_source(given)]


def names_judgments(given: JudgmentSource) -> bool:
    """Without reading them. A command gives an empty list where no file is named."""
    return bool(given) if isinstance(given, list | tuple) else given is not None
