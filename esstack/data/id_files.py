"""A file that lists product ids."""

from itertools import islice
from pathlib import Path

from esstack.data.tables.opening import FORMATS, open_table, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import Dialect, has_header
from esstack.data.tables.values import as_text
from esstack.field_names import PRODUCT_ROLES

ROLES = {role: PRODUCT_ROLES[role] for role in ("id", "title")}


def read_ids(path: Path, dialect: Dialect) -> list[str]:
    if format_suffix(path) not in FORMATS:
        lines = [line.strip() for line in text_lines(path, text_encoding(path, dialect)) if line.strip()]
        if not has_header(islice(lines, 30), ROLES):
            return lines
    table, roles = open_table(path, ROLES, dialect)
    require_role(table, roles, "id", "Head it `id`.")
    return [as_text(cells[roles["id"]]) for _, cells in table.rows() if roles["id"] in cells]
