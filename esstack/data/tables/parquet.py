"""Streams the rows of a Parquet file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError
from esstack.data.tables.streams import unpacked
from esstack.data.tables.table import Dialect, Table, table_from_objects

Row = dict[str, Any]


def read_parquet(path: Path, dialect: Dialect) -> Table:
    def objects() -> Iterator[tuple[int, Any]]:
        with unpacked(path) as file:
            columns = [name for name in parquet_columns(file) if not name.startswith("__index_level_")]
            for number, row in enumerate(parquet_rows(file, columns), 1):
                yield number, {name: decoded(name, cell) for name, cell in row.items()}

    def decoded(column: str, cell: Any) -> Any:
        """Some writers store text as plain bytes."""
        if isinstance(cell, dict):
            return {key: decoded(column, part) for key, part in cell.items()}
        if isinstance(cell, list):
            return [decoded(column, part) for part in cell]
        try:
            return cell.decode(dialect.encoding or "utf-8") if isinstance(cell, bytes) else cell
        except UnicodeError:
            raise DataError(
                f"The column {column} of {path.name} holds bytes that are not {dialect.encoding or 'UTF-8'} text. "
                "Name their --encoding, or save the file without that column."
            ) from None

    return table_from_objects(path.name, objects, "row", dialect.nested)


def parquet_columns(path: Path) -> list[str]:
    import pyarrow
    import pyarrow.parquet

    try:
        return list(pyarrow.parquet.read_schema(path).names)
    except pyarrow.ArrowInvalid as error:
        with path.open("rb") as file:
            is_pointer = file.read(24).startswith(b"version https://git-lfs")
        cause = "it is a Git LFS pointer; run `git lfs pull`" if is_pointer else str(error)
        raise DataError(f"{path} is not a Parquet file: {cause}.") from None


def parquet_rows(path: Path, columns: Sequence[str], keep: Any = None) -> Iterator[Row]:
    """Streams page by page, since one row group can hold gigabytes. `keep` is an Arrow expression."""
    import pyarrow
    import pyarrow.parquet

    require_columns(path, parquet_columns(path), columns)
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(4096, columns=list(columns), use_threads=False):
            table = pyarrow.Table.from_batches([batch])
            yield from (table if keep is None else table.filter(keep)).to_pylist()


def require_columns(where: Path | str, found: Sequence[str], needed: Sequence[str]) -> None:
    if missing := [name for name in needed if name not in found]:
        raise DataError(f"{where} lacks {', '.join(missing)}. It has: {', '.join(found) or 'nothing'}.")
