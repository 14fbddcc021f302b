"""An export that stopped half way is not taken for a whole one."""

import bz2
import gzip
import json
import lzma
from contextlib import suppress

import pyarrow
import pytest

from esstack.core.errors import DataError
from esstack.core.field_names import PRODUCT_ROLES
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile
from esstack.data.id_files import read_ids
from esstack.data.tables.opening import open_table
from esstack.data.tables.table import Dialect

HEADER = "sku,name,price,stock\n"


def prices(path, content, **selection):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return {p.id: p.attributes.get("price") for p in CatalogueFile(path, Selection(**selection)).products()}


@pytest.mark.parametrize(
    "above",
    ["", "A1,Mug,9,4\n", "A1,Mug,9,4\r\n\r\n", "A0,Jug\nA1,Mug,9,\n"],
    ids=["alone", "full", "blank line", "empty cells are written"],
)
def test_a_cut_off_last_row_is_a_bad_row(tmp_path, caplog, above):
    content = f"{HEADER}{above}A2,Steel kettle,1"
    with pytest.raises(DataError, match=r"--skip-bad-rows:\n.*3 of the row's 4 cells, as if it was cut off"):
        prices(tmp_path / "a.csv", content)
    assert prices(tmp_path / "a.csv", content, skip_bad_rows=True) == prices(
        tmp_path / "b.csv", HEADER + above
    )
    assert "Skipped a.csv, row" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}A1,Mug,9,4\nA2,Kettle,139,7",
        f"{HEADER}A1,Mug,9,4\nA2,Kettle,139,",
        f"{HEADER}A1,Mug,9,4\nA2,Kettle,139\n",
        f"{HEADER}A1,Mug,9,4\rA2,Kettle,139\r",
        f"{HEADER}A0,Jug,5,4\nA1,Mug,9\nA2,Kettle,139",
        f"{HEADER}A1,Mug,9,4,\nA2,Kettle,139,7",
        f"{HEADER}A2,Kettle,139,7\n,",
        "sku,name,price,,,\nA2,Kettle,139",
    ],
)
def test_short_rows_that_people_save_are_whole(tmp_path, content):
    assert prices(tmp_path / "a.csv", content)["A2"] == 139


def test_every_reader_of_a_table_refuses_the_row(tmp_path):
    (tmp_path / "a.tsv").write_text("sku\tname\nA123\tMug\nA1")
    with pytest.raises(DataError, match=r"a\.tsv, row 3: .*cut off"):
        read_ids(tmp_path / "a.tsv", PRODUCT_ROLES, Dialect(), None)
    table, _ = open_table(tmp_path / "a.tsv", PRODUCT_ROLES, Dialect())
    with pytest.raises(DataError, match="cut off"):
        list(table.rows())


def test_the_variants_above_a_skipped_row_are_kept(tmp_path):
    content = "Handle,Title,Variant Price,Variant SKU\nmug,Mug,9,a\nmug,,12,b\nmug,,1"
    assert prices(tmp_path / "a.csv", content, skip_bad_rows=True) == {"mug": [9, 12]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b'sku,name\nA1,Mug\nA2,"Kettle, st'),
        ("a.csv", "sku,name\nA1,Café\nA2,Café".encode()[:-1]),
        ("a.csv", "sku,name\nA1,Mug".encode("utf-16")[:-1]),
        ("a.jsonl", b'{"sku": 1, "name": "Mug"}\n{"sku": 2, "price": 1'),
    ],
)
def test_a_cut_inside_a_value_is_named(tmp_path, name, content):
    with pytest.raises(DataError, match="cut off"):
        prices(tmp_path / name, content, skip_bad_rows=True)


ITEMS = [{"sku": "A1", "price": 19, "name": "Café mug"}, {"sku": "A2", "price": 139, "name": "Kettle"}]
CSV = 'sku,price,name\nA1,19,"Café mug"\nA2,139,"Kettle"\n'.encode()
SEALED = {
    "a.json": json.dumps(ITEMS).encode(),
    "wrapped.json": json.dumps({"products": ITEMS, "page": 1}).encode(),
    "a.csv.gz": gzip.compress(CSV),
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
    "a.csv.zst": pyarrow.compress(CSV, "zstd", asbytes=True),
}
BY_LINE = {"a.csv": CSV, "a.jsonl": "\n".join(map(json.dumps, ITEMS)).encode()}


@pytest.mark.parametrize("name", SEALED)
def test_a_format_that_marks_its_end_is_refused_wherever_it_is_cut(tmp_path, name):
    assert prices(tmp_path / name, SEALED[name]) == {"A1": 19, "A2": 139}
    for length in range(len(SEALED[name])):
        with pytest.raises(DataError):
            prices(tmp_path / name, SEALED[name][:length], skip_bad_rows=True)


@pytest.mark.parametrize("name", BY_LINE)
def test_no_cut_gives_a_wrong_price(tmp_path, name):
    read = set()
    for length in range(len(BY_LINE[name]) + 1):
        with suppress(DataError):
            read |= prices(tmp_path / name, BY_LINE[name][:length], skip_bad_rows=True).items()
    assert read == {("A1", 19), ("A2", 139)}
