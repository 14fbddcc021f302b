"""A file that lists product ids."""

import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from esstack.core.errors import DataError
from esstack.core.field_names import Roles
from esstack.core.progress import log
from esstack.data.tables.opening import FORMATS, open_table, require_role
from esstack.data.tables.plain_lists import plain_rows
from esstack.data.tables.streams import format_suffix
from esstack.data.tables.table import HEADER_SEARCH_ROWS, Dialect, has_header, header_fit
from esstack.data.tables.values import as_text


def read_ids(path: Path, usual: Roles, dialect: Dialect, columns: Mapping[str, str] | None) -> list[str]:
    if format_suffix(path) not in FORMATS and not columns:
        top = ["\t".join(cells) for _, cells in islice(plain_rows(path, dialect), HEADER_SEARCH_ROWS)]
        if not has_header(top, usual) and not any(_names_the_id(line, usual) for line in top):
            return [_only_cell(path, *row) for row in plain_rows(path, dialect)]
    table, roles = open_table(path, usual, dialect, columns)
    require_role(table, roles, "id")
    log.info("Taking the ids from the column %s.", table.headers[roles["id"]])
    return [as_text(cells[roles["id"]]) for _, cells in table.rows() if roles["id"] in cells]


def _names_the_id(line: str, usual: Roles) -> bool:
    return header_fit(re.split(r"[,;\t]", line), usual["id"])[0] > 0


def _only_cell(path: Path, number: int, cells: list[str]) -> str:
    if len(cells) > 1 or "\t" in cells[0]:
        raise DataError(
            f"{path.name}, line {number} has several cells, and no header says which is the id. List one id a "
            "line, or add a header with the column id."
        )
    return cells[0]
