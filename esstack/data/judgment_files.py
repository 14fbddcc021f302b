"""A user's own judgments: a table, TREC qrels or a Quepid export."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from esstack.data.labels import MODEL_COLUMN, SCALES, gather, label_grades
from esstack.data.quepid import read_quepid
from esstack.data.query_files import QUERY_ROLES, QueryColumns, number_column
from esstack.data.tables.opening import FORMATS, open_table, report_roles, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import Dialect, Table, has_header
from esstack.data.tables.values import BLANKS, as_text, number_readings
from esstack.data.tables.writing import restore
from esstack.data.trec import read_qrels
from esstack.errors import DataError
from esstack.field_names import PRODUCT_ROLES, match_roles
from esstack.progress import log
from esstack.records import JudgedQuery, Judgments

JUDGMENT_ROLES = QUERY_ROLES | {
    "id": ["product_id", "doc_id", "document_id", "corpus_id", "docno",
           *PRODUCT_ROLES["id"][2:], "product", "doc", "id"],
    "grade": ["grade", "relevance", "judgment", "judgement", "esci_label", "label", "rel", "gain", "rating", "score"],
    "model": [MODEL_COLUMN],
}  # fmt: skip
Labels = Mapping[float, str]


def read_judgments(
    paths: Sequence[Path],
    dialect: Dialect,
    *,
    labels: Labels | None = None,
    columns: Mapping[str, str] | None = None,
) -> Judgments:
    """Later files add to earlier ones. `labels` is the scale to prefer for label words. A query may lack its text."""
    merged = Judgments([], {}, "")
    for path in paths:
        merged = merge(merged, _read_file(path, dialect, merged.labels or labels or {}, columns))
    if not any(query.grades for query in merged.queries):
        raise DataError(f"There are no grades in {', '.join(path.name for path in paths)}.")
    return merged


def merge(base: Judgments, more: Judgments, *, only_known: bool = False) -> Judgments:
    """A pair that both judge takes the grade in `more`, unless that would put a model's over a person's.

    Queries match by id, or else by their text alone.
    """
    if base.labels and more.labels and base.labels != more.labels:
        raise DataError(
            f"{more.origin} and {base.origin} use different sets of labels, whose grades do not mix."
        )
    queries = {query.id: query for query in base.queries}
    by_text = {query.text: query.id for query in base.queries if not query.filters}
    for query in more.queries:
        id = by_text.get(query.text, query.id) if query.id == query.text else query.id
        known = queries.get(id)
        if only_known and not known:
            continue
        if known and known.text and query.text and known.text.split() != query.text.split():
            raise DataError(
                f"Query {id} is '{known.text}' in {base.origin} but '{query.text}' in {more.origin}."
            )
        described = known if known and known.text else replace(query, id=id)
        if query.by_model:  # It was labelled under its filters and locale, which a list of grades may omit.
            described = _completed(described, query)
        queries[id] = _with_grades(described, known or query, query)
    if only_known and list(queries.values()) == list(base.queries):
        log.warning("%s adds nothing to the judged queries.", more.origin)
    origin = " and ".join(filter(None, [base.origin, more.origin]))
    return Judgments(list(queries.values()), base.labels or more.labels, origin)


def describe_queries(
    judgments: Judgments, listed: Mapping[str, JudgedQuery], stored: Judgments | None
) -> Judgments:
    """Takes what `listed` says of each query, by id or text. A query with no text may take a stored one's."""
    by_text: defaultdict[str, list[JudgedQuery | None]] = defaultdict(list)
    for query in listed.values():
        by_text[query.text.lower()].append(query)
    by_id = listed or {query.id: query for query in (stored.queries if stored else ())}
    queries, matched = [], 0
    for query in judgments.queries:
        other = by_id.get(query.id) if listed or not query.text else None
        if query.text and (other is None or other.text.lower() != query.text.lower()):
            other, *rivals = by_text.get(query.text.lower()) or [None]
            if rivals:
                raise DataError(
                    f"The queries file lists '{query.text}' more than once. Give both files a query_id."
                )
        matched += other is not None
        if other:
            query = _completed(query, other)
        queries.append(query)
    if listed and matched < len(queries):
        log.warning("The queries file lists only %d of the %d judged queries.", matched, len(queries))
    if nameless := [query.id for query in queries if not query.text]:
        raise DataError(
            f"{len(nameless):,} judged queries have an id but no text, such as {nameless[0]}. Give a file of "
            "their ids and texts, or TREC topics, with --queries."
        )
    return replace(judgments, queries=queries)


def _completed(query: JudgedQuery, other: JudgedQuery) -> JudgedQuery:
    """With what only `other` says of it, grades apart."""
    taken = {f.name: getattr(other, f.name) for f in fields(query) if not getattr(query, f.name)}
    return replace(replace(query, **taken), grades=query.grades, by_model=query.by_model)


def _with_grades(query: JudgedQuery, earlier: JudgedQuery, later: JudgedQuery) -> JudgedQuery:
    peoples = earlier.peoples_grades
    taken = {id: grade for id, grade in later.grades.items() if id not in later.by_model or id not in peoples}
    by_model = {id: model for id, model in earlier.by_model.items() if id not in taken}
    by_model |= {id: model for id, model in later.by_model.items() if id in taken}
    return replace(query, grades={**earlier.grades, **taken}, by_model=by_model)


def _read_file(path: Path, dialect: Dialect, labels: Labels, columns: Mapping[str, str] | None) -> Judgments:
    if not path.is_file():
        raise DataError(f"{path} is not a file.")
    if format_suffix(path) not in FORMATS and not columns:
        top = list(islice(filter(str.strip, text_lines(path, text_encoding(path, dialect))), 30))
        rows = [line.split() for line in top if not line.startswith("#")]
        if rows and all(len(row) == 4 for row in rows[:3]) and not has_header(top, JUDGMENT_ROLES):
            return Judgments(
                [JudgedQuery(id, "", grades) for id, grades in read_qrels(path).items()], {}, path.name
            )
    if table := read_quepid(path, dialect):
        roles = match_roles(list(table.headers), JUDGMENT_ROLES, {})
    else:
        table, roles = open_table(path, JUDGMENT_ROLES, dialect, columns)
    for role in ("id", "grade", *([] if "query_id" in roles else ["query"])):
        require_role(table, roles, role)
    report_roles(table, roles)
    return _read_table(table, roles, dialect, labels)


def _read_table(table: Table, roles: Mapping[str, str], dialect: Dialect, labels: Labels) -> Judgments:
    grade_of, labels = _grade_reader(table, roles["grade"], dialect, labels)
    query_columns = QueryColumns(table, roles, dialect)
    queries: dict[str, JudgedQuery] = {}
    pairs, model_pairs, ungraded = [], [], 0
    models: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for number, cells in table.rows():
        query = query_columns.query(number, cells)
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
        grade = grade_of(cells[roles["grade"]]) if roles["grade"] in cells else None
        if grade is None:
            ungraded += 1
        elif roles["id"] not in cells:
            raise DataError(f"{table.where(number)} has a grade but no product id.")
        else:
            product = restore(as_text(cells[roles["id"]]))
            if roles.get("model") in cells:
                models[query.id][product] = "".join(filter(str.isprintable, as_text(cells[roles["model"]])))
                model_pairs.append((query.id, product, float(grade)))
            else:
                pairs.append((query.id, product, float(grade)))
    if ungraded:
        log.info("%s rows of %s have no grade, and stay unjudged.", f"{ungraded:,}", table.path.name)
    grades, model_grades = gather(pairs), gather(model_pairs)
    graded = [
        _with_grades(
            query,
            replace(query, grades=grades.get(id, {})),
            replace(query, grades=model_grades.get(id, {}), by_model=models[id]),
        )
        for id, query in queries.items()
    ]
    return Judgments(graded, labels, table.path.name)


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
    grades = label_grades(scale)
    if strangers := sorted(used - set(grades), key=lambda word: (word not in words, first_rows[word])):
        raise DataError(
            f"{table.where(first_rows[strangers[0]])}: the label '{strangers[0]}' does not fit. Use numbers, or "
            f"one set of words: {'; '.join(', '.join(labels.values()) for labels in SCALES)}."
        )
    return lambda cell: grades.get(_word(cell)), scale


def _word(cell: Any) -> str:
    return " ".join(as_text(cell).lower().replace("_", " ").split())
