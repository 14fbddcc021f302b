"""A file that lists product ids."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from esstack.data.tables.opening import FORMATS, open_table, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import Dialect, has_header
from esstack.data.tables.values import as_text
from esstack.field_names import Roles
from esstack.progress import log


def read_ids(path: Path, usual: Roles, dialect: Dialect, columns: Mapping[str, str] | None) -> list[str]:
    if format_suffix(path) not in FORMATS and not columns:
        lines = [line.strip() for line in text_lines(path, text_encoding(path, dialect)) if line.strip()]
        if not has_header(islice(lines, 30), usual):
            return lines
    table, roles = open_table(path, usual, dialect, columns)
    require_role(table, roles, "id")
    log.info("Taking the ids from the column %s.", table.headers[roles["id"]])
    return [as_text(cells[roles["id"]]) for _, cells in table.rows() if roles["id"] in cells]
