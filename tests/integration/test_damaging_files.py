"""A file that would damage the products of an index is refused before anything is written."""

import csv
from itertools import groupby

import pytest

from esstack.core.errors import DataError
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile

SHOP = """sku,name,brand,description,price,added
A1,Red mug,Acme,Holds 350 ml,9,2025-02-01
A2,Steel kettle,,,139,2025-02-02
A3,,,A jug for milk,5,2025-02-03
"""
SIZES = ["XS", "S", "M", "L", "XL"]
SHOPIFY = "Handle,Title,Vendor,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,Image Src\n"
SHOPIFY += "dress,Dress,Acme,XS,D-XS,1,80,a.jpg\n"
SHOPIFY += "".join(f"dress,,,{size},D-{size},{stock},80,\n" for stock, size in enumerate(SIZES[1:], 2))
SHOPIFY += "dress,,,,,,,b.jpg\nbelt,Belt,Acme,One size,B-1,9,20,c.jpg\n"


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "file.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "file.csv"

    return write


@pytest.fixture
def products(stack, name):
    return lambda: {product.id: product for product in stack.pipeline(name).index.products()}


def test_a_broken_export_changes_nothing(cli, stack, name, file, products):
    stack.ingest(file(SHOP), index=name)
    before = products()
    broken = {
        "sku,name,price,stock\nA1,Red mug,7,3\nA3,Jug,5,1\nA2,Steel kettle,1": "cut off",
        "sku,name\nA1,Café crème\nA2,Kettle\n".encode() + b"A3,Caf\xe9 jug\n": "--encoding",
        "sku,name\nA1,Красная кружка\nA2,Чайник\nA3,Кувшин\n".encode("cp1251"): "--encoding",
    }
    for content, cause in broken.items():
        for command in ("update", "ingest"):
            assert cause in cli(command, file(content), "--index", name, status=1).stderr
    assert products() == before


def test_a_cut_off_judgment_is_refused(cli, demo, file, tmp_path):
    labels = file("query,grade,product_id,note\nmug,1,123,\nmug,1,12")
    arguments = "--index", demo, "--judgments", labels, "--out", tmp_path / "out"
    assert "cut off" in cli("evaluate", *arguments, status=1).stderr


def test_an_update_of_a_date_takes_a_spreadsheets_number(stack, name, file, products):
    stack.ingest(file(SHOP), index=name)
    stack.update(file("sku,added\nA1,45688\n"), index=name)
    assert products()["A1"].attributes["added"] == "2025-01-31"


def test_an_update_leaves_no_product_without_text(stack, name, file, products):
    stack.ingest(file(SHOP), index=name)
    before = products()
    for content in ("sku,name\nA2,\n", "sku,name,brand\nA1,<p></p>,Acme\n", "sku,description\nA3,\n"):
        with pytest.raises(DataError, match=r"row 2: 'A\d' would be left with no (title|text)"):
            stack.update(file(content), index=name)
    assert products() == before

    stack.update(file("sku,name,price\nA2,,1\nA3,,6\n"), index=name, skip_bad_rows=True)
    stack.update(file("sku,description,brand\nA1,,\n"), index=name)
    after = products()
    assert (after["A1"].text(), after["A2"], after["A3"].attributes["price"]) == ("Red mug", before["A2"], 6)


def test_an_update_of_some_variants_is_refused_whole(stack, name, file, products):
    stack.ingest(file(SHOPIFY), index=name)
    before = products()
    stock = "Handle,Variant SKU,Variant Inventory Qty\nbelt,B-1,0\ndress,D-M,0\n"
    partial = {
        stock: "row 3: 'dress' has 5 variants, and the file gives 1",
        "Handle,Variant Price\ndress,60\n": "has 5 variants",
        "Handle,SKU,stock\ndress,D-M,0\n": "has 5 variants",
        "Handle,Variant SKU\nbelt,B-2\n": "has the variant B-1, which the file lacks",
        SHOPIFY.replace("dress,,,M,D-M,3,80,\n", ""): "the file gives 4",
    }
    for content, cause in partial.items():
        with pytest.raises(DataError, match=cause):
            stack.update(file(content), index=name)
    assert products() == before

    assert stack.update(file(stock), index=name, skip_bad_rows=True).changed == 1
    assert (products()["dress"], products()["belt"].attributes["stock"]) == (before["dress"], 0)


def test_an_update_of_all_variants_or_of_none_works(stack, name, file, products):
    stack.ingest(file(SHOPIFY), index=name)
    assert stack.update(file(SHOPIFY), index=name).unchanged == 2
    stack.update(file(SHOPIFY.replace("D-", "E-")), index=name)
    rows = "".join(f"dress,Dress,E-{size},{stock}\n" for stock, size in enumerate(SIZES, 10))
    stack.update(file(f"Handle,Title,Variant SKU,Variant Inventory Qty\n{rows}"), index=name)
    stack.update(file("Handle,Title,Vendor,price\ndress,Summer dress,Brio,60\n"), index=name)
    dress = products()["dress"]
    assert (dress.title, dress.brand) == ("Summer dress", "Brio")
    assert dress.attributes == {
        "option1_value": SIZES,
        "variant_sku": [f"E-{size}" for size in SIZES],
        "stock": [10, 11, 12, 13, 14],
        "price": 60,
        "image": ["a.jpg", "b.jpg"],
    }


@pytest.mark.parametrize("columns", [None, ["Handle", "Variant SKU", "Variant Inventory Qty"]])
def test_no_variant_of_a_real_shopify_export_can_be_left_out(shared_data, tmp_path, columns):
    export = shared_data / "shops" / "shopify-fashion.csv"
    ingested = CatalogueFile(export, Selection())
    held = {product.id: product for product in ingested.products()}
    with export.open(encoding="utf-8", newline="") as source:
        rows = list(csv.DictReader(source))

    def accepted(rows):
        with (tmp_path / "update.csv").open("w", encoding="utf-8", newline="") as target:
            writer = csv.DictWriter(target, columns or list(rows[0]), extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        indexed = ingested.attributes, ingested.roles
        update = CatalogueFile(tmp_path / "update.csv", Selection(skip_bad_rows=True), indexed)
        update.check_against(lambda _: held)
        return {product.id for product in update.products()}

    variants = [
        [*group] for _, group in groupby(filter(lambda r: r["Option1 Value"], rows), lambda r: r["Handle"])
    ]
    last_of_several = {id(group[-1]) for group in variants if len(group) > 1}
    assert accepted(rows) == set(held)
    assert accepted([row for row in rows if id(row) not in last_of_several]) == {
        group[0]["Handle"] for group in variants if len(group) == 1
    }
