"""Shop systems' exports, records with variants, and files with no ids."""

import gzip
import json
import random
import tracemalloc

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core.errors import DataError
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile
from esstack.data.changes import Change, changed
from esstack.data.tables.in_memory import as_source
from tests.support.feeds import MERCHANT_TSV, NEW_SHOPIFY_HEADER, SHOPIFY, WOOCOMMERCE, merchant_xml


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **selection):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return {p.id: p for p in CatalogueFile(tmp_path / name, Selection(**selection)).products()}

    return read


def from_records(records):
    return list(CatalogueFile(as_source(records), Selection()).products())


def values(products, field):
    return {id: product.value(field) for id, product in products.items()}


def test_shopify(read):
    products = read(SHOPIFY)
    dress = products["dress"]
    assert dress.variants == [
        {"sku": "001", "size": "Small", "color": "Black", "price": 40, "regular_price": 50, "stock": 0},
        {"sku": "D-M", "size": "Medium", "color": "Navy", "price": 90, "stock": 2},
    ]
    assert (dress.color, dress.category) == ("Black | Navy", "Apparel > Dresses | Frocks")
    assert [dress.value(name) for name in ("size", "price", "tags", "image")] == [
        ["Small", "Medium"],
        [40, 90],
        ["summer", "boho"],
        "https://shop.test/a.jpg",
    ]
    assert products["scarf"].variants == [
        {"sku": "S-1", "price": 15.5, "stock": 1}
    ]  # Its stock is not tracked.
    assert values(products, "hidden") == {"dress": False, "scarf": False, "cape": True}


def test_shopifys_newer_headers_and_sorted_rows_give_the_same(read):
    header, *rows = SHOPIFY.splitlines()
    assert read("\n".join([NEW_SHOPIFY_HEADER, *rows])) == read(SHOPIFY)
    assert read("\n".join([header, *(rows[n] for n in (2, 4, 0, 3, 1))])) == read(SHOPIFY)


@pytest.mark.parametrize(
    "cells", ["false,active", "FALSE,active", "0,active", "true,archived", "true,Unlisted"]
)
def test_what_shopify_does_not_show_is_hidden(read, cells):
    assert read(f"Handle,Title,Variant SKU,Published,Status\nmug,Mug,1,{cells}\n")["mug"].value("hidden")


def test_shopifys_metafields_go_by_their_labels(read):
    header = "Handle,Title,Variant SKU,Color (product.metafields.shopify.color-pattern),Stars (product.metafields.a.b)"
    mug = read(f"{header}\nmug,Mug,1,navy; white,4.5\n")["mug"]
    assert (mug.color, mug.value("stars")) == ("navy | white", 4.5)


def test_an_option_hides_no_field(read):
    content = "Handle,Title,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant Price\n"
    card = read(content + "card,Gift card,Price,$10,Größe,42,10\n")["card"]
    assert card.variants == [{"price_option": "$10", "size": "42", "price": 10}]


def test_woocommerce(read):
    products = read(WOOCOMMERCE)
    hoodie = products["20"]
    red = {"variant_id": "21", "sku": "hood-red", "color": "Red", "size": ["S", "M"], "stock": 4}
    blue = {"variant_id": "22", "sku": "hood-blue", "color": "Blue", "size": "M", "stock": 0}
    assert hoodie.variants == [
        red | {"price": 42, "regular_price": 45, "sale_price": 42},
        blue | {"price": 45, "regular_price": 45, "sale_price": 30, "sale_ends": "2001-01-31T23:59:59"},
    ]
    assert (hoodie.text(), hoodie.value("image")) == (
        "Hoodie Red | Blue Clothing > Hoodies | Hats, scarves Warm and soft",
        "https://shop.test/a.jpg",
    )
    assert hoodie.value("sku") == ["hood", "hood-red", "hood-blue"]
    assert values(products, "price") == {"20": [42, 45], "30": 18, "31": 45, "32": 45}
    assert values(products, "stock") == {"20": [0, 4], "30": 1, "31": 1, "32": 0}
    assert values(products, "hidden") == {"20": False, "30": False, "31": True, "32": True}


def test_woocommerce_as_a_spreadsheet_saves_it(read):
    saved = (
        WOOCOMMERCE.replace("2001-01-31", "31 Jan 2001")
        .replace("59,1,,18", "59,1,n/a,18")
        .replace("'-1", "-1")
    )
    assert read(saved) == read(WOOCOMMERCE)


def test_a_draft_keeps_its_variations_and_its_own_stock(read):
    header = "ID,Type,Name,Published,Stock,Regular price,Parent,Attribute 1 name,Attribute 1 value(s)\n"
    (mug,) = read(header + "1,variable,Mug,-1,7,,,Size,S\n2,variation,,-1,parent,5,id:1,Size,S\n").values()
    assert (mug.value("hidden"), mug.value("stock"), len(mug.variants)) == (True, 7, 1)


MERCHANT_FORMS = {
    "spelt.tsv": MERCHANT_TSV.replace("Café mug - Blue", "<b>Cafe\u0301</b> mug - Blue").replace(
        "20.00 USD", "2.000E+01"
    ),
    "feed.tsv": MERCHANT_TSV,
    "feed.txt": MERCHANT_TSV.replace("id\ttitle\tprice", "g:id\tg:title\tg:price").replace(
        "image_link", "image link"
    ),
    "rss.xml": merchant_xml(),
    "atom.xml": merchant_xml(atom=True),
    "feed.xml.gz": gzip.compress(b"\n  " + merchant_xml().encode()),
    "mac.xml": merchant_xml().replace("?>", ' encoding="macintosh"?>').encode("mac-roman"),
    "wide.xml": merchant_xml().replace("?>", ' encoding="UTF-16"?>').encode("utf-16"),
}


@pytest.mark.parametrize("name", MERCHANT_FORMS)
def test_google_merchant(read, name):
    products = read(MERCHANT_FORMS[name], name)
    assert values(products, "title") == {"M": "Café mug", "T": "Travel mug", "R": "Rake & hoe"}
    assert values(products, "price") == {"M": [9.99, 14.99], "T": 20, "R": 1030}
    assert values(products, "stock") == {"M": [0, 1], "T": 0, "R": 1}
    assert (products["M"].category, products["M"].value("image")) == (
        "Home > Kitchen > Mugs",
        "https://shop.test/r.jpg",
    )
    assert products["M"].variants[1] == {
        "sku": "M-B", "color": "Blue", "variant_title": "500 ml", "price": 14.99, "regular_price": 14.99, "stock": 0,
        "image": "https://shop.test/b.jpg",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("titles", "shared"),
    [
        (["Red Mug", "Blue Mug"], "Mug"),
        (["Tee (S, Red)", "Tee (M, Blue)"], "Tee"),
        (["Acme Tee - Red - Cotton", "Acme Tee - Blue - Cotton"], "Acme Tee - Cotton"),
        (["Phone 7 128 GB", "Phone 7 256 GB"], "Phone 7"),
        (["Tee - S / Navy", "Tee - M / Navy"], "Tee - Navy"),
        (["Cup", "Beaker"], "Cup"),
    ],
)
def test_a_groups_title_is_what_its_items_share(titles, shared):
    items = [{"id": n, "item_group_id": "g", "title": title} for n, title in enumerate(titles)]
    assert from_records(items)[0].title == shared


def test_a_feed_keeps_the_ids_of_an_earlier_load(read, caplog):
    assert list(read(MERCHANT_TSV, remembered={"id": "id", "price": "price"})) == ["M-R", "T", "M-B", "R"]
    assert "--column id=item_group_id" in caplog.text
    by_sku = read(WOOCOMMERCE, remembered={"id": "sku", "price": "regular_price"})
    assert values(by_sku, "price") == {"hood": [42, 45], "beanie": 18, "pocket": 45, "zip": 45}


REFUSALS = {
    "price.csv": (SHOPIFY.replace("90.00", "ask"), "row 2: Variant Price 'ask' in row 3 is not a number"),
    "handle.csv": (SHOPIFY.replace("cape,", "scarf,"), "row 5: the handle of 'scarf' is repeated in row 6"),
    "parent.csv": (
        WOOCOMMERCE.replace("id:20", "id:99"),
        "row 4: '22' is a variation whose parent 'id:99' is not",
    ),
    "item.tsv": (MERCHANT_TSV.replace("M-B", "M-R"), "in the group 'M', an item's id is repeated"),
    "total.csv": ("name,price\nMug,1\nTotal,1\n", "row 3: it is a spreadsheet's row of totals"),
    "cut.xml": (merchant_xml()[:-30], "not valid XML"),
    "other.xml": ("<shop><thing/></shop>", "no RSS or Atom feed"),
    "deep.xml": ("<a>" * 50, "nested more than 16"),
    "variants.jsonl": ('{"id": 1, "title": "Mug", "variants": [{"sku": 1}, 2]}', "not all objects"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_broken_export_is_refused_with_its_cause(read, name):
    with pytest.raises(DataError, match=REFUSALS[name][1]):
        read(REFUSALS[name][0], name)


def test_a_variant_may_be_kept_without_its_bad_price(read):
    dress = read(SHOPIFY.replace("90.00", "ask"), skip_bad_rows=True)["dress"]
    assert [variant.get("price") for variant in dress.variants] == [40, None]


def test_xml_entities_read_no_file_and_do_not_grow_without_bound(read, tmp_path):
    (tmp_path / "other.txt").write_text("private")
    doubling = "".join(f'<!ENTITY e{n} "&e{n + 1};&e{n + 1};">' for n in range(40)) + '<!ENTITY e40 "text">'
    for entities in (f'<!ENTITY e0 SYSTEM "{(tmp_path / "other.txt").as_uri()}">', doubling):
        with pytest.raises(DataError, match="not valid XML"):
            read(f"<!DOCTYPE rss [{entities}]><rss><item><id>1</id><title>&e0;</title></item></rss>", "a.xml")


@pytest.mark.parametrize("name", ["a.csv", "a.xml"])
def test_memory_does_not_grow_with_a_feed(tmp_path, name):
    def peak(count):
        rows = [(f"{n}-{size}", n, "Mug " * 200, size) for size in "SM" for n in range(count)]
        item = "<item><id>{}</id><item_group_id>{}</item_group_id><title>{}</title><size>{}</size></item>\n"
        (tmp_path / name).write_text(
            f"<rss>{''.join(item.format(*row) for row in rows)}</rss>"
            if name == "a.xml"
            else "id,item_group_id,title,size\n" + "".join("{},{},{},{}\n".format(*row) for row in rows)
        )
        tracemalloc.start()
        assert (
            sum(len(p.variants) for p in CatalogueFile(tmp_path / name, Selection()).products()) == 2 * count
        )
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(3000) < 1.2 * peak(300)


VARIANTS = [{"sku": "T-S", "size": "S", "color": "Red", "price": 9, "stock": 0}]
VARIANTS += [{"sku": "T-M", "size": "M", "color": "Blue", "price": 12, "stock": 1}]
RECORDS = {
    "plain": {"variants": VARIANTS},
    "shared price": {
        "price": 9,
        "Variants": [
            {"SKU": "T-S", "options": {"Size": "S", "Colour": "Red"}, "availability": "out of stock"},
            {
                "SKU": "T-M",
                "options": {"Size": "M", "Colour": "Blue"},
                "availability": "InStock",
                "price": 12,
            },
            {"SKU": "T-L", "options": {"Size": "L"}, "status": "draft"},
        ],
    },
    "numbered options": {
        "options": [{"name": "Size", "values": ["S", "M"]}, {"name": "Color", "values": ["Red", "Blue"]}],
        "variants": [
            {
                "sku": "T-S",
                "option1": "S",
                "option2": "Red",
                "option3": None,
                "price": "9.00",
                "available": False,
            },
            {
                "sku": "T-M",
                "option1": "M",
                "option2": "Blue",
                "option3": None,
                "price": "12.00",
                "available": True,
            },
        ],
    },
    "named options": {
        "variants": [
            {"sku": v["sku"], "price": {"amount": v["price"]}, "inventoryQuantity": v["stock"]}
            | {"selectedOptions": [{"name": name.title(), "value": v[name]} for name in ("size", "color")]}
            for v in VARIANTS
        ]
    },
}


@pytest.mark.parametrize("shape", RECORDS)
def test_records_with_a_list_of_variants(read, shape):
    records = [{"id": "tee", "title": "Tee"} | RECORDS[shape], {"id": "cap", "title": "Cap"}]
    tee, cap = from_records(records)
    assert (tee.variants, tee.color, tee.value("price"), cap.variants) == (
        VARIANTS,
        "Red | Blue",
        [9, 12],
        (),
    )
    assert from_records(pandas.DataFrame(records)) == [tee, cap]
    assert list(read(json.dumps(records), "a.json").values()) == [tee, cap]
    assert list(read("\n".join(map(json.dumps, records)), "a.jsonl").values()) == [tee, cap]


@given(
    st.lists(
        st.fixed_dictionaries({"size": st.sampled_from("SML"), "stock": st.integers(0, 3)}),
        min_size=1,
        max_size=5,
    ),
    st.data(),
)
def test_a_change_to_one_variant_gives_what_loading_the_changed_record_does(variants, data):
    variants = [variant | {"sku": f"s{n}"} for n, variant in enumerate(variants)]
    (before,) = from_records([{"id": 1, "title": "Tee", "variants": variants}])
    variant = data.draw(st.sampled_from(variants))
    given = {"sku": variant["sku"]} | data.draw(
        st.sampled_from([{"stock": 9}, {"stock": None}, {"size": "XL"}])
    )
    variant.update(given)
    (after,) = from_records([{"id": 1, "title": "Tee", "variants": variants}])
    assert changed(before, Change("1", {}, [given])) == changed(before, Change("1", given)) == after


def test_derived_ids_outlast_prices_stock_order_and_other_rows(caplog):
    things = [("Charger", "a.jpg", 1), ("Charger", "b.jpg", 1), ("Cable", "c.jpg", 1), ("Cable", "c.jpg", 2)]

    def ids(things, seed):
        draw = random.Random(seed)
        records = [
            {"name": name, "image": f"{image}?v={seed}", "length": length}
            | {changing: draw.randrange(10**6) for changing in ("price", "stock", "popularity")}
            for name, image, length in draw.sample(things, len(things))
        ]
        return {(p.title, p.value("image")[:5], p.value("length")): p.id for p in from_records(records)}

    first = ids(things, 0)
    assert len(set(first.values())) == 4
    assert ids(things, 1) == first
    assert ids(things[1:], 2).items() < first.items()
    assert "has no id column, so each product's id is derived from its name, image" in caplog.text
    assert "id=popularity" not in caplog.text


def test_a_derived_id_is_the_same_however_accents_and_markup_are_written(read):
    assert read("name\n<b>Cafe\u0301</b>\n").keys() == read("name\nCafé\n").keys()


def test_rows_that_only_a_price_tells_apart_get_no_id(read):
    with pytest.raises(DataError, match="row 3: only such values as price or stock tell it from row 2"):
        read("name,price\nMug,1\nMug,2\n")


def test_a_column_that_may_hold_ids_is_not_passed_over(read):
    content = "popularity,Ref,name\n7,a,Mug\n8,b,Jug\n"
    with pytest.raises(DataError, match=r"(?s)--column id=Ref\n.*--column id= has them derived"):
        read(content)
    assert len(read(content, columns={"id": ""})) == 2


@pytest.mark.parametrize("below", ["Phones > Cases", "Cases"])
def test_a_column_for_each_depth_gives_category_paths(below):
    levels = {"hierarchicalCategories": {"lvl0": "Phones", "lvl1": below}}
    (case,) = from_records([{"id": 1, "name": "Case", "categories": ["Phones", "Cases"]} | levels])
    assert (case.category, case.value("categories")) == ("Phones > Cases", ["Phones", "Cases"])


@pytest.mark.parametrize(
    ("name", "products", "variants"),
    [("shopify-fashion.csv", 997, 3684), ("woocommerce.csv", 15, 9), ("bestbuy-phones.json", 3291, 0)],
)
def test_real_exports(shared_data, name, products, variants):
    loaded = list(CatalogueFile(shared_data / "shops" / name, Selection()).products())
    assert (len({p.id for p in loaded}), sum(len(p.variants) for p in loaded)) == (products, variants)
