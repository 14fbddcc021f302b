"""From a shop system's export to searches, and to updates of single variants."""

import pytest

from esstack.core.errors import DataError
from tests.integration.test_facets import counts, facet, found, opened
from tests.support.catalogues import ids
from tests.support.feeds import MERCHANT_TSV, NEW_SHOPIFY_HEADER, SHOPIFY, WOOCOMMERCE, merchant_xml


class Shop:
    def __init__(self, stack, name, folder):
        self.stack, self.name, self.folder = stack, name, folder

    def file(self, content):
        if not isinstance(content, str):
            return content
        path = self.folder / ("export.xml" if content.startswith("<") else "export.csv")
        path.write_text(content, "utf-8")
        return path

    def ingest(self, content):
        return self.stack.ingest(self.file(content), index=self.name)

    def update(self, content, **options):
        return self.stack.update(self.file(content), index=self.name, **options)

    def search(self, text, *filters):
        return sorted(ids(self.stack.search(text, index=self.name, filters=filters, stage="bm25")))

    @property
    def index(self):
        return opened(self.stack, self.name)

    @property
    def products(self):
        return {product.id: product for product in self.index.products()}


@pytest.fixture
def shop(stack, name, tmp_path):
    return Shop(stack, name, tmp_path)


def test_shopify(shop):
    shop.ingest(SHOPIFY)
    assert shop.search("patchwork dress", "size=Small", "stock>0") == []
    assert shop.search("patchwork dress", "size=Medium", "stock>0") == ["dress"]
    assert [shop.search(word) for word in ("navy", "boho", "neckwear", "cape")] == [
        ["dress"],
        ["dress"],
        ["scarf"],
        [],
    ]
    assert sorted(counts(facet(shop.index, "color"))) == [("Black", 1), ("Navy", 1)]


def test_woocommerce(shop):
    shop.ingest(WOOCOMMERCE)
    assert (shop.search("hoodie"), shop.search("beanie under $19")) == (["20"], ["30"])


@pytest.mark.parametrize("feed", [MERCHANT_TSV, merchant_xml()], ids=["tsv", "xml"])
def test_google_merchant(shop, feed):
    shop.ingest(feed)
    assert shop.search("mug in stock") == ["M"]
    assert found(shop.index, "category=Home > Kitchen") == ["M", "T"]


TEE = {
    "id": "tee",
    "title": "Tee",
    "variants": [{"sku": "a", "size": "S", "price": 9}, {"sku": "b", "size": "M", "price": 9}],
}
UPDATES = {
    "shopify": (
        SHOPIFY, "dress", 1,
        [
            ("sku,price,stock\nD-M,85,7\n", {"price": 85, "stock": 7}),
            ("Handle,Variant SKU,Variant Inventory Qty\ndress,D-M,0\n", {"stock": 0}),
            ("Variant SKU,Variant Compare At Price\nD-M,99\n", {"regular_price": 99}),
            ("Handle,Option1 Value,Option2 Value,Variant Price\ndress,Medium,Navy,80\n", {"price": 80}),
            ("id,sku,stock\ndress,D-M,in stock\n", {"stock": 1}),
        ],
    ),
    "woocommerce": (
        WOOCOMMERCE, "20", 0,
        [
            ("sku,price,stock\nhood-red,41,2\n", {"price": 41, "stock": 2}),
            ("ID,Sale price\n21,40\n", {"price": 40, "sale_price": 40}),
            ("SKU,Name,Regular price\nhood-red,Hoodie - Red,39\n", {"price": 39, "regular_price": 39}),
            ("ID,Type,Name,Parent,In stock?\n21,variation,Hoodie - Red,hood,0\n", {"stock": 0}),
        ],
    ),
    "merchant": (
        MERCHANT_TSV, "M", 1,
        [
            ("sku,price,stock\nM-B,13,5\n", {"price": 13, "stock": 5}),
            ("id,price,availability\nM-B,16.00 USD,out of stock\n", {"price": 16, "regular_price": 16, "stock": 0}),
            ("id,item_group_id,title,availability\nM-B,M,Café mug - Blue,in stock\n", {"stock": 1}),
        ],
    ),
    "records": (
        [TEE], "tee", 1,
        [
            ([{"sku": "b", "price": 8}], {"price": 8}),
            ("id,sku,price\ntee,a,9\ntee,b,7\n", {"price": 7}),
            ([{"id": "tee", "variants": [{"sku": "b", "stock": 3}]}], {"stock": 3}),
        ],
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", UPDATES)
def test_an_update_touches_only_the_variant_that_it_names(shop, stack_with, tmp_path, kind):
    export, id, position, updates = UPDATES[kind]
    shop.ingest(export)
    assert shop.update(export).changed == 0
    shop.stack = stack_with(home=tmp_path)  # It has no cached vectors.
    before = shop.products
    held = before.pop(id)
    variants = list(held.variants)
    for update, changes in updates:
        report, after = shop.update(update), shop.products
        product, variants[position] = after.pop(id), variants[position] | changes
        assert (report.changed, report.embedded, after) == (1, 0, before)
        assert (product.text(), product.variants) == (held.text(), variants)
        for field, value in changes.items():
            assert id in found(shop.index, f"sku={variants[position]['sku']}", f"{field}={value}")


def test_an_update_that_cannot_tell_its_variant_changes_nothing(shop):
    shop.ingest(SHOPIFY.replace("C-S", "S-1"))
    before = shop.products
    refused = {
        "sku,stock\n001,5\nD-X,1\n": "row 3: 'D-X' is not a SKU in the index",
        "sku,stock\nS-1,1\n": r"'S-1' is the SKU of several products \(cape, scarf\)",
        "Handle,Variant SKU,Variant Price\ndress,D-X,1\n": "'dress' has no variant D-X",
        "Handle,Variant Price\ndress,60\n": "has 2 variants, and the file gives 1",
        "Handle,Title,SKU,Available\ndress,Dress,D-M,1\ndress,Dress,D-M,2\n": "several rows for the variant D-M",
    }
    for content, cause in refused.items():
        with pytest.raises(DataError, match=cause):
            shop.update(content)
    assert shop.products == before


def test_an_update_of_a_products_own_columns(shop):
    shop.ingest(SHOPIFY)
    assert shop.update(f"{NEW_SHOPIFY_HEADER}\n{SHOPIFY.partition(chr(10))[2]}").unchanged == 3
    shop.update("Handle,Type,Published,price\ndress,Gowns,true,60\ncape,Capes,true,70\n")
    dress = shop.products["dress"]
    assert (dress.category, [variant["price"] for variant in dress.variants]) == (
        "Apparel > Dresses | Gowns",
        [60, 60],
    )
    assert found(shop.index) == ["dress", "scarf"]
    shop.update("Handle,Status\ncape,active\nscarf,archived\n")
    assert found(shop.index) == ["cape", "dress"]


def test_an_update_adds_and_removes_variations(shop):
    shop.ingest(WOOCOMMERCE)
    swapped = WOOCOMMERCE.replace("Hoodie - Green,0", "Hoodie - Green,1").replace("Red,1,", "Red,0,")
    assert [shop.update(swapped).changed for _ in range(2)] == [1, 0]
    assert shop.products["20"].color == "Blue | Green"
    assert shop.ingest(swapped).embedded == 0


def test_new_fields_are_searched_and_older_products_stay_right(shop):
    shop.ingest("id,title,price,stock\nhat,Hat,20,1\ncap,Cap,5,1\n")
    variants = [
        {"sku": "a", "size": "S", "price": 3, "stock": 0},
        {"sku": "b", "size": "M", "price": 9, "stock": 1},
    ]
    shop.update([{"id": "tee", "title": "Tee", "material": "Linen", "note": "Shelf", "variants": variants}])
    shop.update("id,weight,material\nhat,2,Felt\n")
    assert [shop.search(word) for word in ("linen", "felt", "shelf")] == [["tee"], ["hat"], []]
    assert found(shop.index, "stock>0", sort="price") == ["cap", "tee", "hat"]
    assert found(shop.index, "stock>0", "size=S") == []


def test_a_catalogue_with_derived_ids_is_updated_by_those_ids(shop):
    shop.ingest("name,price\nMug,9\nJug,5\n")
    before = {product.title: id for id, product in shop.products.items()}
    assert shop.ingest("name,price\nJug,6\nMug,8\n").removed == 0
    with pytest.raises(DataError, match="ids were derived from a whole catalogue"):
        shop.update("name,price\nMug,7\n")
    assert shop.update(f"id,price\n{before['Mug']},7\n").changed == 1


def test_a_real_shopify_export_is_no_change_to_itself(shop, shared_data):
    export = shared_data / "shops" / "shopify-fashion.csv"
    shop.ingest(export)
    assert shop.update(export).unchanged == 997
    assert len(found(shop.index, "color=navy")) > 55


def test_an_index_has_room_for_as_many_options_as_a_file_may_have(shop):
    shop.ingest([{"id": 1, "title": "Mug", "variants": [{f"option{n}x": "a" for n in range(395)}]}])
    assert found(shop.index, "option394x=a") == ["1"]
