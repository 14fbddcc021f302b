"""An index that the released version loaded from a shop's export has no variants."""

from pathlib import Path

import pytest

from esstack.core.errors import DataError
from tests.support.catalogues import held
from tests.support.feeds import MERCHANT_TSV, SHOPIFY, WOOCOMMERCE

EXPORTS = {"shopify": SHOPIFY, "woocommerce": WOOCOMMERCE, "merchant": MERCHANT_TSV}
LOAD = "import sys, esstack\ns = esstack.Stack()\nfor n in sys.argv[2:]: s.ingest(n + '.csv', index=sys.argv[1] + n)"


def file(content, name="update"):
    Path(f"{name}.csv").write_text(content, "utf-8")
    return f"{name}.csv"


def test_they_keep_their_ids_and_refuse_some_of_a_products_variants(
    release, stack, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    release.python("-c", LOAD, name, *(Path(file(text, kind)).stem for kind, text in EXPORTS.items()))
    shopify = f"{name}shopify"
    for partial in ("Handle,Variant SKU,Variant Inventory Qty\ndress,D-M,0\n", "sku,stock\nD-M,0\n"):
        with pytest.raises(DataError, match="ingest the export again"):
            stack.update(file(partial), index=shopify)
    with pytest.raises(DataError, match="has the variant S-1, which the file lacks"):
        stack.update(file("Handle,Variant SKU\nscarf,S-2\n"), index=shopify)
    assert stack.update(file(SHOPIFY.replace("90.00", "80.00")), index=shopify).changed == 1

    for kind, variations in {"shopify": set(), "woocommerce": {"21", "22", "23"}, "merchant": set()}.items():
        before = held(stack, name + kind).keys()
        stack.ingest(f"{kind}.csv", index=name + kind)
        assert held(stack, name + kind).keys() == before - variations
    assert stack.update(file("sku,stock\nD-M,0\n"), index=shopify).changed == 1
