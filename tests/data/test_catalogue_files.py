import bz2
import csv
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import Product
from esstack.core.errors import DataError
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile
from esstack.data.tables.table import Dialect
from esstack.data.tables.values import number_readings
from tests.support.catalogues import write_parquet

CLEAN = """sku,name,brand,price,added,organic,weight
00123,"Café mug, 12"" tall",Acme,1299.5,2025-01-31,true,1.25
00124,Tea & jug,,8,2025-02-01,false,
"""
PRODUCTS = [
    Product(
        "00123",
        'Café mug, 12" tall',
        "Acme",
        locale="us",
        attributes={"price": 1299.5, "added": "2025-01-31", "organic": True, "weight": 1.25},
    ),
    Product(
        "00124", "Tea & jug", locale="us", attributes={"price": 8, "added": "2025-02-01", "organic": False}
    ),
]
MESSY = (
    "Product export;;;\r\n\r\n SKU ;Product Name;BRAND;Price (€);Added;Organic;Weight\r\n"
    '="00123";"<b>Caf&eacute;</b> mug, 12"" tall";Acme ;1.299,50 €;31.01.2025;Yes;1,250\r\n;;;;;;\r\n'
    ' SKU ;Product Name;BRAND;Price (€);Added;Organic;Weight\r\n00124;"Tea &amp; jug";;€8,-;01.02.2025;No;N/A\r\n'
)
OBJECTS = [
    {"sku": p.id, "name": p.title, "brand": p.brand or None, "weight": None} | dict(p.attributes)
    for p in PRODUCTS
]
LINES = "\n".join(map(json.dumps, OBJECTS))


def read(path, content=None, **selection):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return CatalogueFile(path, Selection(**selection))


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("export/shop.csv", text)
    return buffer.getvalue()


FORMS = {
    "clean.csv": CLEAN,
    "messy.csv": MESSY,
    "bom.CSV": MESSY.encode("utf-8-sig"),
    "windows.csv": MESSY.replace("&eacute;", "é").encode("cp1252"),
    "unicode.txt": MESSY.replace("&amp;", "&").replace("&eacute;", "é").replace(";", "\t").encode("utf-16"),
    "american.csv": CLEAN.replace("1299.5", '"$1,299.50"')
    .replace("2025-01-31", "1/31/2025")
    .replace("2025-02-01", "2/1/2025"),
    "shop.csv.gz": gzip.compress(CLEAN.encode()),
    "shop.csv.bz2": bz2.compress(CLEAN.encode()),
    "shop.jsonl.xz": lzma.compress(LINES.encode()),
    "shop.zip": zipped(CLEAN),
    "list.json": json.dumps(OBJECTS, ensure_ascii=False).encode("utf-8-sig"),
    "wrapped.json": json.dumps({"name": "Shop", "links": [{"rel": "self"}], "products": OBJECTS}),
    "lines.json": LINES,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_products(tmp_path, name):
    file = read(tmp_path / name, FORMS[name])
    assert list(file.products()) == PRODUCTS
    assert file.attributes == {"price": "number", "added": "date", "organic": "boolean", "weight": "number"}


def test_parquet(tmp_path):
    write_parquet(tmp_path / "shop.parquet", OBJECTS)
    assert list(read(tmp_path / "shop.parquet").products()) == PRODUCTS


def test_xlsx_with_a_cover_sheet_and_an_id_that_is_a_formatted_number(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Products")
    for row in (
        ["Spring range"],
        [],
        CLEAN.splitlines()[0].split(","),
        [123, PRODUCTS[0].title, "Acme", 1299.5, datetime(2025, 1, 31), True, 1.25],
        ["00124", "Tea & jug", None, 8, datetime(2025, 2, 1), False],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "00000"
    book.save(tmp_path / "shop.xlsx")
    assert list(read(tmp_path / "shop.xlsx").products()) == PRODUCTS


def test_it_says_what_it_took_each_column_for_and_takes_flags_for_the_rest(tmp_path):
    content = 'Ref.,Label,name,EAN,fits,price\n1,Mug,mug-1,4006381333931,"8,10",9.99\n'
    with pytest.raises(DataError, match=r"--column id=Ref\.\nIts columns are: Ref\., Label"):
        read(tmp_path / "a.csv", content.replace("EAN", "code"))
    assert read(tmp_path / "a.csv", content, columns={"id": "ref", "title": "Label"}).taken_as() == {
        "Ref.": "id",
        "Label": "title",
        "name": "kept as name (text)",
        "EAN": "kept as ean (text)",
        "fits": "kept as fits (text)",
        "price": "price (number)",
    }


def test_nested_objects_and_lists_become_fields(tmp_path):
    item = {
        "id": 7,
        "title": "Mug",
        "size": {"cm": 9},
        "tags": ["a", "b"],
        "packs": [{"ml": 200}, {"ml": 300}],
    }
    (product,) = read(tmp_path / "a.jsonl", json.dumps(item)).products()
    assert (product.id, product.attributes) == (
        "7",
        {"size_cm": 9, "tags": ["a", "b"], "packs_ml": [200, 300]},
    )


BAD_ROWS = "id,title,price\na,Mug,1\n,Jug,2\n\na,Cup,3\nb,Pot,call us\nTotal: 4,,\n4.00638E+12,Pan,5\n"


def test_bad_rows_are_all_named_and_nothing_is_loaded(tmp_path):
    with pytest.raises(DataError) as error:
        read(tmp_path / "a.csv", BAD_ROWS)
    assert str(error.value).splitlines()[1:] == [
        "  a.csv, row 3: the id is missing",
        "  a.csv, row 5: the id 'a' is repeated from row 2",
        "  a.csv, row 6: price 'call us' is not a number",
        "  a.csv, row 7: 'Total: 4' has no title or other text",
        "  a.csv, row 8: the id '4.00638E+12' was rounded by a spreadsheet; export that column as text",
    ]


def test_skipped_rows_are_listed(tmp_path, caplog):
    catalogue = read(tmp_path / "a.csv", BAD_ROWS, skip_bad_rows=True).catalogue()
    assert ([product.title for product in catalogue.products()], catalogue.skipped) == (["Mug", "Pot"], 4)
    assert caplog.text.count("Skipped a.csv, row") == 4
    assert [product.attributes for product in catalogue.products()] == [{"price": 1}, {}]
    assert "Kept 'b' without its price (a.csv, row 6): price 'call us'" in caplog.text


def test_an_exact_repeat_is_passed_over(tmp_path, caplog):
    catalogue = read(tmp_path / "a.csv", "id,title\na,Mug\nb,Jug\na,Mug\n").catalogue()
    assert ([p.id for p in catalogue.products()], catalogue.size, catalogue.skipped) == (["a", "b"], 2, 0)
    assert "repeats of an earlier one: 1, the first being a.csv, row 4" in caplog.text


@pytest.mark.parametrize(
    ("cell", "fix", "dialect", "value"),
    [
        ("1.250", "--decimal", Dialect(decimal=","), 1250),
        ("01/02/2025", "--dates", Dialect(dates="dmy"), "2025-02-01"),
    ],
)
def test_an_ambiguous_value_is_never_guessed(tmp_path, cell, fix, dialect, value):
    with pytest.raises(DataError, match=f"row 2: '{cell}' in the column x .*{fix}"):
        read(tmp_path / "a.csv", f"id;title;x\na;Mug;{cell}\n")
    assert next(read(tmp_path / "a.csv", dialect=dialect).products()).attributes == {"x": value}


REFUSALS = {
    "empty.csv": ("\n\n", "is empty"),
    "quote.csv": ('id,title\na,"Mug\nb,Jug\n', "line 2: .*must end with one"),
    "cells.csv": ("id,title\na,Mug, red\n", "row 2 has 3 cells"),
    "field.csv": ("id,title\na," + "x" * 1_000_001, "limit of 1,000,000 characters"),
    "row.csv": ("id,title\n" + "x" * 4_000_001, "line 2 is over the limit of 4,000,000"),
    "field.jsonl": (json.dumps({"id": 1, "title": "x" * 1_000_001}), "line 1 is over the limit"),
    "columns.csv": ("id,title," + ",".join(f"c{n}" for n in range(400)), "more than 400 columns"),
    "deep.json": ("[" + '{"a":' * 200 + "1" + "}" * 200 + "]", "nested more than 16"),
    "cut.json": ('[{"id": 1, "title": "Mug"}, {"id"', "not valid JSON"),
    "scalar.jsonl": ("5\n", "line 1 is not an object"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "Cannot read"),
    "fake.xlsx": ("id,title", "Cannot read"),
    "old.xls": (b"\xd0\xcf\x11\xe0\0\0\0\0", "not a text table"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_broken_or_oversized_file_is_refused_with_its_cause(tmp_path, name):
    with pytest.raises(DataError, match=REFUSALS[name][1]):
        read(tmp_path / name, REFUSALS[name][0])


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix):
    def peak(rows):
        items = [{"id": str(n), "title": f"Mug {n} " * 60} for n in range(rows)]
        text = (
            json.dumps(items)
            if suffix == "json"
            else "id,title\n" + "".join(f"{i['id']},{i['title']}\n" for i in items)
        )
        (tmp_path / f"a.{suffix}").write_text(text)
        tracemalloc.start()
        assert sum(1 for _ in read(tmp_path / f"a.{suffix}").products()) == rows
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(20_000) < 1.2 * peak(2_000)


@given(
    st.integers(0, 10**11),
    st.sampled_from([".,", ",.", ", ", ".'"]),
    st.sampled_from(["{}", "${}", "{} €", "EUR {}"]),
)
def test_a_price_reads_back_however_it_is_written(cents, marks, layout):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(".,", marks))
    assert number_readings(layout.format(written)) == {marks[0]: cents / 100}


@given(
    st.lists(st.text("ab\"',;\t|é 0", min_size=1).map(lambda text: f"x{text}x"), min_size=1, unique=True),
    st.sampled_from(",;\t|"),
)
def test_ids_come_back_exactly(tmp_path_factory, ids, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(
        [("id", "title"), *((id, "Mug") for id in ids)]
    )
    assert [
        product.id for product in read(tmp_path_factory.getbasetemp() / "ids.csv", text.getvalue()).products()
    ] == ids


@pytest.mark.parametrize(
    "content",
    ['id,title,price,fits\n1,TV,"1,299","8,10"\n2,Mug,15,"6,8"\n', "id\ttitle\tprice\n1\tTV\t1.299 €\n"],
)
def test_a_price_is_never_taken_for_a_thousandth_of_itself(tmp_path, content):
    with pytest.raises(DataError, match="can be read in two ways"):
        read(tmp_path / "a.csv", content)


def test_quotes_that_are_just_text(tmp_path):
    content = 'id\ttitle\na\t"Big pan\nb\tMug\nc\tLid 12"\n'
    with pytest.raises(DataError, match=r"swallows.*--no-quotes"):
        read(tmp_path / "a.tsv", content)
    assert [p.title for p in read(tmp_path / "a.tsv", dialect=Dialect(quotes=False)).products()] == [
        '"Big pan',
        "Mug",
        'Lid 12"',
    ]


def test_the_products_are_found_among_a_json_files_other_lists(tmp_path):
    other = [{"id": 9, "name": "Shoes"}]
    content = {"facets": {"items": other}, "categories": other, "articles": OBJECTS}
    assert list(read(tmp_path / "a.json", json.dumps(content)).products()) == PRODUCTS
    assert [
        p.id
        for p in read(tmp_path / "b.json", json.dumps({"id": 1, "name": "Kit", "items": other})).products()
    ] == ["1"]


@pytest.mark.parametrize(
    ("header", "cells", "values"),
    [
        ("x", "2025-02-01 45688", ["2025-02-01", "2025-01-31"]),
        ("x", "45688.75 13/02/2025", ["2025-01-31T18:00:00", "2025-02-13"]),
        ("Release date", "45688 45689", ["2025-01-31", "2025-02-01"]),
        ("createdAt", "45688 n/a", ["2025-01-31", None]),
        ("Lieferdatum", "45688", ["2025-01-31"]),
        ("date", "45688 0", [45688, 0]),
    ],
)
def test_a_spreadsheets_serial_date_is_never_a_silent_number(tmp_path, caplog, header, cells, values):
    rows = "".join(f"{n},Mug,{cell}\n" for n, cell in enumerate(cells.split()))
    products = read(tmp_path / "a.csv", f"id,title,{header}\n{rows}").products()
    assert [next(iter(product.attributes.values()), None) for product in products] == values
    assert f"in the column {header}" in caplog.text


@pytest.mark.parametrize(
    ("header", "cell"), [("mileage", 45688), ("added_to_cart", 45688), ("released", 2019)]
)
def test_other_numbers_are_no_dates(tmp_path, caplog, header, cell):
    (product,) = read(tmp_path / "a.csv", f"id,title,{header}\na,Car,{cell}\n").products()
    assert product.attributes == {header: cell}
    assert "spreadsheet" not in caplog.text


def test_markup_alone_is_no_text(tmp_path):
    with pytest.raises(DataError, match="'a' has no title or other text"):
        read(tmp_path / "a.csv", "id,title\na,<p>&nbsp;</p>\n")
