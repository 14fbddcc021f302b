"""A file that would damage the products of an index is refused before anything is written."""

import pytest

from esstack.core.errors import DataError

SHOP = """sku,name,brand,description,price,added
A1,Red mug,Acme,Holds 350 ml,9,2025-02-01
A2,Steel kettle,,,139,2025-02-02
A3,,,A jug for milk,5,2025-02-03
"""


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
