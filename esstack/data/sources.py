"""Opens whatever `ingest` was given."""

from pathlib import Path

from esstack.core.errors import DataError
from esstack.data.beir import read_beir
from esstack.data.bundled import read_sample
from esstack.data.catalogue import Catalogue, Reader, Selection
from esstack.data.catalogue_file import CatalogueFile, read_catalogue_file
from esstack.data.download import download
from esstack.data.esci import read_esci
from esstack.data.tables.in_memory import TableSource, as_source
from esstack.data.wands import read_wands

READERS: list[Reader] = [read_esci, read_wands, read_beir, read_catalogue_file]


def open_source(source: TableSource, selection: Selection, home: Path) -> Catalogue:
    """`source` is a table, a path, `esci` to download that data set, or `sample` for the bundled catalogue."""
    if not isinstance(source, str | Path):
        return CatalogueFile(as_source(source), selection).catalogue()
    if source == "sample" and not Path(source).exists():
        return read_sample(selection)
    wants_download = source == "esci" and not Path(source).exists()
    path = download(home / "downloads" / "esci") if wants_download else Path(source).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    try:
        for reader in READERS:
            if catalogue := reader(path, selection):
                return catalogue
    except (OSError, UnicodeError) as error:
        raise DataError(f"Cannot read {path}: {error}") from error
    raise DataError(
        f"{path} is a folder, but not in the layout of ESCI, WANDS or BEIR. Name the catalogue file."
    )
