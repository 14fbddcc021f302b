"""From a user's file to an index that they filter, change, roll back and drop."""

import pytest

from esstack.core.errors import DataError, ServerError, UsageError
from tests.support.catalogues import build_names, held, ids, load
from tests.support.proxy import Response

SHOP = """Art.-Nr.;Name;Brand;Price;Added;Material
001;Red mug;Émile;9,50;2025-01-31;Stoneware
002;Blue mug;Sony;19,00;2025-03-01;Glass
003;Steel kettle;Sony;499,99;2025-03-02;
"""


@pytest.fixture
def shop(cli, name, tmp_path):
    (tmp_path / "shop.csv").write_text(SHOP)
    report = cli.json("ingest", tmp_path / "shop.csv", "--index", name, "--column", "id=Art.-Nr.")
    assert (report["products"], report["columns"]["Name"]) == (3, "title")
    return name


def test_filters(stack, shop):
    expected = {
        "price<19": "001",
        "Price <= 19": "001 002",
        "brand=émile": "001",
        "brand!=Sony": "001",
        "material=glass;material=STONEWARE": "001 002",
        "brand=Sony;price>100": "003",
        "added>2025-03-01": "003",
        "added=2025-03-01": "002",
        "id=002": "002",
        "brand=S*": "",
    }
    found = {
        key: " ".join(sorted(ids(stack.search("mug", index=shop, filters=key.split(";")))))
        for key in expected
    }
    assert found == expected


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("cost<5", "no field 'cost'.*price"),
        ("price<cheap", "holds a number"),
        ("brand>a", "only = and !="),
        ("price", "not a filter"),
    ],
)
def test_a_bad_filter_is_refused(stack, demo, bad, cause):
    with pytest.raises(UsageError, match=cause):
        stack.search("mug", index=demo, filters=[bad])


@pytest.mark.parametrize("stage", ["dense", "cross_encoder"])
def test_a_narrow_filter_still_fills_the_page(stack_with, demo, stage):
    hits = stack_with(depth=10).search("sofa", index=demo, filters=["price<12"], stage=stage)
    assert len(hits) == 10
    assert all(hit.product.attributes["price"] < 12 for hit in hits)


def test_an_update_changes_only_what_it_names(cli, stack, stack_with, shop, tmp_path):
    (tmp_path / "prices.csv").write_text("Art.-Nr.,price,rating\n001,12.5,4\n002,19,\n")
    (tmp_path / "new.jsonl").write_text(
        f'{{"id": "003", "title": "Copper {shop}"}}\n{{"id": "004", "title": "Jug {shop}"}}'
    )
    elsewhere = stack_with(home=tmp_path)  # No cached vectors: those of unchanged text come from the index.
    first = elsewhere.update(tmp_path / "prices.csv", index=shop)
    second = elsewhere.update(tmp_path / "new.jsonl", index=shop)
    assert (first.changed, first.unchanged, first.embedded) == (1, 1, 0)
    assert (second.changed, second.added, second.embedded, second.products) == (1, 1, 2, 4)
    (hit,) = stack.search("mug", index=shop, filters=["rating>3"])
    assert (hit.title, hit.product.attributes["price"], hit.product.attributes["material"]) == (
        "Red mug",
        12.5,
        "Stoneware",
    )
    assert ids(stack.search("copper", index=shop, stage="bm25", filters=["brand=Sony", "price>400"])) == [
        "003"
    ]

    (tmp_path / "gone.txt").write_text("002\n999\n")
    report = cli.json("delete", "001", "--from", tmp_path / "gone.txt", "--index", shop)
    assert (report["deleted"], report["not_found"], sorted(held(stack, shop))) == (2, 1, ["003", "004"])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("001,1\n777,2", "row 3: '777' is not in the index"), ("001,1\n002,free", "row 3")],
)
def test_a_bad_update_changes_nothing(stack, shop, tmp_path, rows, cause):
    before = list(stack.pipeline(shop).index.products())
    (tmp_path / "bad.csv").write_text(f"id,price\n{rows}\n")
    with pytest.raises(DataError, match=cause):
        stack.update(tmp_path / "bad.csv", index=shop)
    assert list(stack.pipeline(shop).index.products()) == before


def test_an_update_can_skip_a_mistyped_id(cli, stack, shop, tmp_path):
    (tmp_path / "up.csv").write_text("id,price\n0O1,1\n002,7\n")
    update = "update", tmp_path / "up.csv", "--index", shop
    assert "1 of 2 rows cannot be loaded" in cli(*update, status=1).stderr
    done = cli(*update, "--skip-bad-rows")
    assert "Skipped up.csv, row 2: '0O1' is not in the index" in done.stderr
    assert done.stdout.endswith(": 1 changed.\n")
    assert {p.id: p.attributes.get("price") for p in stack.pipeline(shop).index.products()}["002"] == 7


def test_a_delete_names_the_first_ids_that_it_cannot_find(cli, shop):
    assert cli("delete", "001", "x", "--index", shop).stdout.endswith("1 deleted, 1 not found (x).\n")
    assert cli("delete", *"abcdefg", "--index", shop).stdout.endswith("7 not found (a, b, c, d, e, ...).\n")


def test_a_skipped_bad_price_leaves_the_old_one(stack, shop, tmp_path):
    before = {p.id: p.attributes.get("price") for p in stack.pipeline(shop).index.products()}
    (tmp_path / "prices.csv").write_text("id,price\n001,on request\n002,7\n")
    stack.update(tmp_path / "prices.csv", index=shop, skip_bad_rows=True)
    assert {p.id: p.attributes.get("price") for p in stack.pipeline(shop).index.products()} == before | {
        "002": 7
    }


@pytest.mark.parametrize("cut_short", [False, True])
def test_ingest_knows_whether_an_edited_index_equals_its_source(
    stack, proxied, proxy, name, tmp_path, cut_short
):
    load(stack, name, {"a": "Mug", "b": "Jug"})
    (tmp_path / "edit.csv").write_text("id,title\nb,Pot\n")
    if cut_short:
        proxy.intercept = lambda request, forward: (
            Response(400, {}) if request.path.endswith("_refresh") else forward(request)
        )
        with pytest.raises(ServerError):
            proxied.update(tmp_path / "edit.csv", index=name)
    stack.update(tmp_path / "edit.csv", index=name)
    assert load(stack, name, {"a": "Mug", "b": "Pot"}).unchanged
    assert not load(stack, name, {"a": "Mug", "b": "Jug"}).unchanged


def test_list_roll_back_and_drop(cli, stack, name):
    load(stack, name, {"a": "Mug"})
    assert "no other build" in cli("rollback", "--index", name, status=1).stderr
    load(stack, name, {"b": "Jug", "c": "Pot"})
    load(stack, f"{name}-2", {"z": "Pan"})
    cli("rollback", "--index", name)
    assert held(stack, name) == {"a": "Mug"}
    listed = [
        (row["state"], row["products"]) for row in cli.json("indices")["indices"] if row["name"] == name
    ]
    assert listed == [("serving", 1), ("previous", 2)]
    assert len(cli.json("drop", "--index", name)["dropped"]) == 2
    assert (build_names(stack, name), held(stack, f"{name}-2")) == ([], {"z": "Pan"})


def test_judgments_from_a_file(cli, shop, tmp_path):
    def evaluate(rows, status=0):
        (tmp_path / "labels.csv").write_text(f"query,sku,grade,filters\n{rows}")
        return cli(
            "evaluate",
            "--index",
            shop,
            "--judgments",
            tmp_path / "labels.csv",
            "--out",
            tmp_path / "out",
            status=status,
        )

    result = evaluate("mug,002,1,brand=Sony\nkettle,003,1,\nkettle,404,0,\n")
    assert "1 of 3 judged ids are not in the index, such as 404" in result.stderr
    assert "001" not in [
        line.split()[2]
        for line in (tmp_path / "out/runs/hybrid.trec").read_text().splitlines()
        if "Sony" in line
    ]
    assert result.stdout.splitlines()[-3].split()[:2] == ["cross_encoder", "1.000"]
    assert "Only 0 of 2 judged ids" in evaluate("mug,1,1,\nmug,2,1,\n", status=1).stderr


def test_later_files_follow_the_columns_of_the_first(stack, name, tmp_path):
    def write(content):
        (tmp_path / "file.csv").write_text(content)
        return tmp_path / "file.csv"

    first = (
        'ID,SKU,Name,Regular price,Sale price,Categories\n1,2,Mug,9,,"Kitchen, Sale"\n2,1,Jug,7,,Kitchen\n'
    )
    stack.ingest(write(first), index=name, columns={"id": "SKU"})
    assert ids(stack.search("mug", index=name, filters=["category=sale"])) == ["2"]
    stack.update(write("ID,SKU,Sale price\n1,2,5\n"), index=name)
    stack.delete(index=name, file=write("ID,SKU,Name\n2,1,Jug\n"))
    (mug,) = stack.pipeline(name).index.products()
    assert (mug.title, mug.attributes["price"], mug.attributes["sale_price"]) == ("Mug", 9, 5)
    (tmp_path / "end.jsonl").write_text('{"sku": "2", "sale_price": null}')
    stack.update(tmp_path / "end.jsonl", index=name)
    assert "sale_price" not in next(stack.pipeline(name).index.products()).attributes


def test_two_updates_at_once_lose_nothing(stack, stack_with, proxied, proxy, shop, tmp_path):
    (tmp_path / "price.csv").write_text("id,price\n001,1\n")
    (tmp_path / "stock.csv").write_text("id,stock\n001,7\n")

    def other_machine_comes_first(request, forward):
        if request.path.endswith("_bulk"):
            proxy.intercept = None
            stack_with(home=tmp_path).update(tmp_path / "stock.csv", index=shop)
        return forward(request)

    proxy.intercept = other_machine_comes_first
    proxied.update(tmp_path / "price.csv", index=shop)
    assert ids(stack.search("mug", index=shop, filters=["price=1", "stock=7"])) == ["001"]


def test_a_repeat_ingest_remembers_the_columns(stack, name, tmp_path):
    (tmp_path / "a.csv").write_text("Ref,Label,Code\n1,Mug,x1\n")
    stack.ingest(tmp_path / "a.csv", index=name, columns={"id": "Ref", "title": "Label"})
    assert stack.ingest(tmp_path / "a.csv", index=name).unchanged
    (tmp_path / "labels.csv").write_text("query,id,grade\nmug,x1,1\n")
    with pytest.raises(DataError, match="'code' holds them: ingest with --column id=code"):
        stack.evaluate(index=name, judgments=tmp_path / "labels.csv")
