"""A file's bytes and text, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.table import MAX_ROW_CHARACTERS, Dialect

# The code page that Windows saves each language in, where it is not 1252.
CODE_PAGES = {
    "cp1250": "bs cs hr hu pl ro sk sl sq", "cp1251": "be bg mk ru sr uk", "cp1253": "el", "cp1254": "az tr",
    "cp1255": "he", "cp1256": "ar fa ur", "cp1257": "et lt lv", "cp1258": "vi", "cp932": "ja", "cp949": "ko",
    "gb18030": "zh",
}  # fmt: skip
BLOCK = 1 << 18
SAMPLE_BLOCKS = 4
# A catalogue in a code page often has a few cells that were garbled earlier, as in "donâ€™t".
GARBLED_SHARE = 0.02
LONG_ASCII = re.compile(rb"[\0-\x7f]{80,}")
TRADEMARK_SIGN = re.compile(rb"(?<=\w\w)[\x99\xa9\xae]")  # The bytes of ™, © and ® in Windows code pages.
CELLS_TO_LINES = bytes.maketrans(b',;"\t\r', b"\n" * 5)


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
        raise _undecodable(path, error) from None
    except (OSError, EOFError, LookupError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _undecodable(path: Path, error: UnicodeError) -> DataError:
    if not isinstance(error, UnicodeDecodeError) or (error.encoding == "utf-8" and b"\0" in error.object):
        return not_text(path)
    if error.reason in ("unexpected end of data", "truncated data", "incomplete multibyte sequence"):
        fault = "ends in the middle of a character, as if it was cut off"
    else:
        near = bytes(error.object[max(error.start - 30, 0) : error.end + 10])
        fault = f"is not all in one known encoding, near {repr(near).removeprefix('b')}"
    return DataError(f"{path.name} {fault}. Mend it, or name its encoding with --encoding, such as cp1252.")


def not_text(path: Path) -> DataError:
    return DataError(f"{path.name} is not a text table. Save it as CSV, or name its --encoding.")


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
    """UTF-8 also where nothing fits, so that reading it names the place at fault."""
    if dialect.encoding:
        return dialect.encoding
    windows = next(
        (page for page, codes in CODE_PAGES.items() if dialect.language in codes.split()), "cp1252"
    )
    with reading(path), open_bytes(path) as stream:
        blocks = _non_ascii_blocks(stream)
        first = list(islice(blocks, SAMPLE_BLOCKS))
        # UTF-8 that has a stray byte, or is full of symbols, would often pass for the code page.
        holds_utf8 = _share_of_utf8_cells(chain(first, blocks)) > GARBLED_SHARE
    allowed = ["utf_8", "utf_16"] if holds_utf8 else ["utf_8", "utf_16", windows]
    # Long stretches of ASCII, such as image addresses, would make any code page look tidy.
    sample = LONG_ASCII.sub(lambda stretch: stretch[0][:40] + stretch[0][-40:], b"".join(first))
    sample = TRADEMARK_SIGN.sub(rb" \g<0>", sample)  # Joined to a brand, they would count as garbled text.
    best = charset_normalizer.from_bytes(sample, cp_isolation=allowed).best()
    if best and best.encoding == windows:
        log.info("Reading %s as %s. If it is not, name its --encoding.", path.name, windows)
    return best.encoding if best else "utf_8"


def _non_ascii_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """The parts of a file that tell of its encoding, with one whole cell a line."""
    rest = stream.read(2)
    if rest in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        yield rest
        return
    for block in chain(iter(lambda: stream.read(BLOCK), b""), [b"\n"]):
        cells, _, rest = (rest[-MAX_ROW_CHARACTERS:] + block).translate(CELLS_TO_LINES).rpartition(b"\n")
        if not cells.isascii():
            yield cells + b"\n"


def _share_of_utf8_cells(blocks: Iterable[bytes]) -> float:
    """Among the cells that are not plain ASCII."""
    cells = (cell for block in blocks for cell in filterfalse(bytes.isascii, block.splitlines()))
    is_utf8 = Counter(cell.decode(errors="ignore").encode() == cell for cell in cells)
    return is_utf8[True] / max(is_utf8.total(), 1)


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    with reading(path), io.TextIOWrapper(open_bytes(path), encoding, newline=newline) as text:
        yield text


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise DataError(
                    f"{path.name}, line {number} is over the limit of {MAX_ROW_CHARACTERS:,} characters."
                )
            yield line.removeprefix("\ufeff")


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Parquet and xlsx are read out of order, which a compressed stream cannot do."""
    with reading(path):
        if path.suffix.lower() not in DECOMPRESSORS:
            yield path
            return
        with tempfile.TemporaryDirectory() as folder:
            with open_bytes(path) as source, Path(folder, path.stem).open("wb") as copy:
                shutil.copyfileobj(source, copy)
            yield Path(folder, path.stem)
