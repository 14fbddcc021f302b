"""Categories that have a column for each depth, as Algolia's `hierarchicalCategories.lvl0` and `lvl1`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from esstack.data.tables.table import Rows, Table
from esstack.data.tables.values import as_text
from esstack.data.variants import listed

LEVEL = re.compile(r"(.*_)?categor(y|ies)_?(lvl|level)_?\d")


def category_levels(table: Table) -> list[str]:
    levels = sorted(filter(LEVEL.fullmatch, table.headers))
    return levels if len(levels) > 1 else []


def with_category_paths(table: Table, levels: Sequence[str]) -> Table:
    """The first level's column gets the whole paths. A level holds either a path from the top, or one more name."""

    def rows() -> Rows:
        for number, cells in table.rows():
            paths: list[str] = []
            for level in levels:
                above = f"{paths[-1]} > " if paths else ""
                names = map(as_text, listed(cells.get(level)))
                paths += [name if ">" in name else above + name for name in names]
            if paths:
                cells[levels[0]] = [
                    p for p in paths if not any(other.startswith(f"{p} >") for other in paths)
                ]
            yield number, cells

    return replace(table, rows=rows)
