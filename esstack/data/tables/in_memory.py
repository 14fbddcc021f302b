"""Tables that come as Python objects: pandas, Polars or Arrow frames, or dicts. None of these libraries is needed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from esstack.core.errors import UsageError


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Records:
    name: str
    rows: list[Any]


TableSource = Path | str | Frame | Iterable[Mapping[str, Any]]
Source = Path | Records


def as_source(given: Any) -> Source:
    if isinstance(given, str | PathLike):
        return Path(given).expanduser()
    if isinstance(given, Records):
        return given
    if hasattr(given, "to_pylist"):  # Arrow
        return Records("the table", given.to_pylist())
    if hasattr(given, "to_dicts"):  # Polars
        return Records("the DataFrame", given.to_dicts())
    if hasattr(given, "notna") and given.ndim == 2:  # pandas, whose index often holds the ids
        frame = given.reset_index(
            drop=not any(given.index.names) or set(given.index.names) <= set(given.columns)
        )
        if twice := frame.columns[frame.columns.duplicated()].tolist():
            raise UsageError(f"The DataFrame has two columns named '{twice[0]}'.")
        return Records(
            "the DataFrame", _plain(frame.astype(object).where(frame.notna(), None).to_dict("records"))
        )
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        return Records("the list", _plain(list(given)))
    raise UsageError(f"Give a path, a DataFrame or a list of dicts, not a {type(given).__name__}.")


def _plain(value: Any) -> Any:
    """With Python's own types in place of numpy's."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
