"""A file's bytes become the right text, or a refusal that names --encoding."""

import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core.errors import DataError
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile
from esstack.data.tables.streams import text_encoding, text_lines
from esstack.data.tables.table import Dialect
from tests.support.catalogues import write_parquet

TITLES = {
    "de": ("cp1252", ["Große Kaffeetasse weiß", "Bürostuhl höhenverstellbar", "Topf Ø 24 cm"]),
    "fr": ("cp1252", ["Café crème", "Poêle à crêpes 28 cm", "Cœur en chocolat"]),
    "es": ("cp1252", ["Taza de cerámica", "Sartén pequeña", "Camión de niño"]),
    "pl": ("cp1250", ["Żółty kubek", "Łóżko dziecięce białe", "Ręcznik kąpielowy"]),
    "ru": ("cp1251", ["Красная кружка", "Чайник электрический", "Чехол для iPhone 12"]),
    "ja": ("cp932", ["赤いマグカップ", "電気ケトル 1.7L", "折りたたみ椅子"]),
}
IMAGE = "https://cdn.example.com/" + "products/large/" * 20 + "1.jpg"
ASCII_ROWS = "".join(f"x{n},Mug,{IMAGE}\n" for n in range(3000))
SHAPES = pytest.mark.parametrize(("times", "image"), [(1, ""), (100, IMAGE)], ids=["short", "long"])


def table(titles, image=""):
    return "id,title,image\n" + "".join(f"{n},{title},{image}\n" for n, title in enumerate(titles))


def text(path, content=None, **dialect):
    if content is not None:
        path.write_bytes(content)
    return "".join(text_lines(path, text_encoding(path, Dialect(**dialect))))


@SHAPES
@pytest.mark.parametrize("language", TITLES)
def test_unicode_needs_no_locale_and_a_code_page_only_its_own(tmp_path, language, times, image):
    page, titles = TITLES[language]
    written = table(titles * times, image)
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        assert text(tmp_path / "a.csv", f"\ufeff{written}".encode(encoding)) == written
    assert text(tmp_path / "a.csv", written.encode()) == written
    assert text(tmp_path / "a.csv", written.encode(), language=language) == written
    assert text(tmp_path / "a.csv", written.encode(page), language=language) == written


@SHAPES
@pytest.mark.parametrize("language", ["pl", "ru", "ja"])
def test_another_locales_code_page_is_refused_until_it_is_named(tmp_path, language, times, image):
    page, titles = TITLES[language]
    written = table(titles * times, image)
    with pytest.raises(DataError, match="--encoding"):
        text(tmp_path / "a.csv", written.encode(page))
    assert text(tmp_path / "a.csv", encoding=page) == written


@pytest.mark.parametrize("between", ["", ASCII_ROWS], ids=["near", "far"])
@pytest.mark.parametrize("stray_first", [False, True])
@pytest.mark.parametrize("language", TITLES)
def test_utf8_with_a_stray_byte_is_refused_with_the_place(tmp_path, language, stray_first, between):
    parts = [table(TITLES[language][1]).encode(), between.encode(), b"z,Caf\xe9 mug,\n"]
    with pytest.raises(DataError, match=r"\\xe9 mug.*--encoding"):
        text(tmp_path / "a.csv", b"".join(reversed(parts) if stray_first else parts), language=language)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    written = f"{ASCII_ROWS}z,Café crème,\n"
    assert text(tmp_path / "a.csv.gz", gzip.compress(written.encode(encoding))) == written


@given(
    st.text("🔥❤️★✔×½°™®€§→ÅÉñß水ｶ\u200b\u00a0 a,\n<>&;", min_size=1) | st.text().filter(str.isprintable),
    st.sampled_from(list(TITLES)),
)
def test_valid_utf8_is_read_however_messy(tmp_path_factory, written, language):
    assert text(tmp_path_factory.getbasetemp() / "messy.txt", written.encode(), language=language) == written


@pytest.mark.parametrize("padding", range(3))
def test_a_long_single_line_is_not_judged_by_half_a_character(tmp_path, padding):
    written = json.dumps([" " * padding + "水" * 400_000], ensure_ascii=False)
    assert text(tmp_path / "a.json", written.encode()) == written


@SHAPES
@pytest.mark.parametrize("sign", "™©®")
def test_brands_with_trademark_signs_are_not_taken_for_garbled_text(tmp_path, sign, times, image):
    written = table([f"Sunbrella{sign} cushion", f"Coma Inducer{sign} duvet", "Wall décor"] * times, image)
    assert text(tmp_path / "a.csv", written.encode("cp1252")) == written


def test_a_code_page_may_hold_a_few_cells_that_were_garbled_earlier_but_not_many(tmp_path):
    titles, garbled = TITLES["de"][1] * 50, "You donâ€™t need a lid"
    written = table([*titles, garbled])
    assert text(tmp_path / "a.csv", written.encode("cp1252")) == written
    with pytest.raises(DataError, match="--encoding"):
        text(tmp_path / "b.csv", table([*titles, *[garbled] * 10]).encode("cp1252"))


def test_real_files_are_read_as_they_are(shared_data):
    paths = [path for path in shared_data.rglob("*") if path.suffix in (".csv", ".tsv", ".json", ".jsonl")]
    assert paths
    for path in paths:
        assert text(path, language="ru") == path.read_bytes().decode("utf-8-sig"), path


def test_finding_the_encoding_takes_no_more_memory_for_a_larger_file(tmp_path):
    def peak(megabytes):
        (tmp_path / "a.csv").write_bytes(table(TITLES["fr"][1] * 1000, IMAGE).encode("cp1252") * megabytes)
        tracemalloc.start()
        assert text_encoding(tmp_path / "a.csv", Dialect()) == "cp1252"
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(12) < 1.2 * peak(3)


def test_parquet_text_that_is_stored_as_bytes(tmp_path):
    def titles(title, **dialect):
        write_parquet(tmp_path / "a.parquet", [{"id": b"1", "title": title, "tags": [b"sale"]}])
        file = CatalogueFile(tmp_path / "a.parquet", Selection(dialect=Dialect(**dialect)))
        return [(product.id, product.title, product.attributes["tags"]) for product in file.products()]

    assert titles("Café".encode()) == [("1", "Café", ["sale"])]
    with pytest.raises(DataError, match=r"column title .*--encoding"):
        titles(b"Caf\xe9")
    assert titles(b"Caf\xe9", encoding="cp1252") == [("1", "Café", ["sale"])]
