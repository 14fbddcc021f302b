"""A file's bytes and text, compressed or not."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from esstack.data.tables.table import MAX_ROW_CHARACTERS, Dialect
from esstack.errors import DataError

# The code page that Windows saves each language in, where it is not 1252.
CODE_PAGES = {
    "cp1250": "bs cs hr hu pl ro sk sl sq", "cp1251": "be bg mk ru sr uk", "cp1253": "el", "cp1254": "az tr",
    "cp1255": "he", "cp1256": "ar fa ur", "cp1257": "et lt lv", "cp1258": "vi", "cp932": "ja", "cp949": "ko",
    "gb18030": "zh",
}  # fmt: skip
BLOCK = 1 << 18


def _open_zstd(path: Path) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.input_stream(str(path), compression="zstd"))


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        return archive.open(_only_member(archive))


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise DataError(f"{archive.filename} holds {len(names)} files. Unpack it, and name the one to read.")
    return names[0]


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": _open_zstd, ".zip": _open_zip,
}  # fmt: skip


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into one message."""
    try:
        yield
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not all in one encoding ({error}). Name it with --encoding."
        ) from None
    except (OSError, EOFError, LookupError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def format_suffix(path: Path) -> str:
    """`.csv` for `shop.CSV.gz`."""
    name = Path(path.name.lower())
    if name.suffix == ".zip":
        with reading(path), zipfile.ZipFile(path) as archive:
            return Path(_only_member(archive).lower()).suffix
    return Path(name.stem).suffix if name.suffix in DECOMPRESSORS else name.suffix


def open_bytes(path: Path) -> IO[bytes]:
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    stream: IO[bytes] = decompress(path) if decompress else path.open("rb")
    return stream


def text_encoding(path: Path, dialect: Dialect) -> str:
    if dialect.encoding:
        return dialect.encoding
    windows = next(
        (page for page, codes in CODE_PAGES.items() if dialect.language in codes.split()), "cp1252"
    )
    with reading(path), open_bytes(path) as stream:
        blocks = iter(lambda: stream.read(BLOCK) + stream.readline(BLOCK), b"")
        telling = next((block for block in blocks if not block.isascii()), b"")
    likely = ["utf_8", "utf_16", windows]
    fitting = charset_normalizer.from_bytes(
        telling + b"\0" * (len(telling) % 2), cp_isolation=likely, threshold=1000, preemptive_behaviour=False
    )
    return next(
        (name for name in likely for match in fitting if name in match.could_be_from_charset), "utf_8"
    )


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    with reading(path), io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise DataError(
                    f"{path.name}, line {number} is over the limit of {MAX_ROW_CHARACTERS:,} characters."
                )
            yield line.removeprefix("\ufeff")
