"""Chooses a file's reader, and finds the columns that a caller needs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from esstack.core.errors import DataError, UsageError
from esstack.core.field_names import Roles, column_name, match_roles
from esstack.core.progress import log
from esstack.data.tables.delimited import read_delimited
from esstack.data.tables.in_memory import Source
from esstack.data.tables.json_files import read_json, read_json_lines
from esstack.data.tables.parquet import read_parquet
from esstack.data.tables.streams import format_suffix
from esstack.data.tables.table import Dialect, Table, table_from_objects
from esstack.data.tables.xlsx import read_xlsx
from esstack.data.tables.xml_files import read_xml

FORMATS: dict[str, Callable[[Path, Dialect], Table]] = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
    ".xlsx": read_xlsx,
    ".xlsm": read_xlsx,
}
FEED_FORMATS = dict.fromkeys((".xml", ".rss", ".atom"), read_xml)
"""Apart from the others, since an XML file of queries holds TREC topics."""


def open_table(
    source: Source, roles: Roles, dialect: Dialect, chosen: Mapping[str, str] | None = None
) -> tuple[Table, dict[str, str]]:
    """The table, and its column for each role that it has. `chosen` is what the user said."""
    chosen = {role: column_name(header) for role, header in (chosen or {}).items()}
    if unknown := [role for role in chosen if role not in roles]:
        raise UsageError(f"--column takes {', '.join(roles)}; not '{unknown[0]}'.")
    known = {*(name for names in roles.values() for name in names), *chosen.values()}
    if isinstance(source, Path):
        read = (FORMATS | FEED_FORMATS).get(format_suffix(source), read_delimited)
        table = read(source, replace(dialect, known=known))
    elif not source.rows:
        raise DataError(f"There are no rows in {source.name}.")
    else:
        table = table_from_objects(source.name, partial(enumerate, source.rows), "row", dialect.nested)
    for role, name in chosen.items():
        if name and name not in table.headers:
            raise DataError(f"{table.name} has no column '{name}' to take as {role}. {list_columns(table)}")
    return table, match_roles(list(table.headers), roles, chosen)


def require_role(table: Table, columns: Mapping[str, str], role: str, fix: str = "") -> None:
    if role not in columns:
        fix = fix or f"Name it with --column {role}=HEADER."
        raise DataError(f"No column of {table.name} looks like the {role}. {fix} {list_columns(table)}")


def report_roles(table: Table, columns: Mapping[str, str]) -> None:
    taken = "; ".join(f"{table.headers[name]} -> {role}" for role, name in columns.items())
    log.info("Columns of %s: %s.", table.name, taken)


def list_columns(table: Table) -> str:
    return f"Its columns are: {', '.join(header[:40] for header in table.headers.values()) or 'none'}."
