import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esstack.core import Product
from esstack.core.errors import UsageError
from esstack.index.building import index_config
from tests.support.catalogues import catalogue, load, load_catalogue
from tests.support.service import serving

KINDS = {"price": "number", "hidden": "boolean"}


def product(id, title, brand, category, price, description="", **attributes):
    attributes = {"price": price, **attributes}
    return Product(
        id, title, brand, "", category, description=description, locale="us", attributes=attributes
    )


PRODUCTS = [
    product("s7", "Samsung - Galaxy S7 32GB Cell Phone", "Samsung", "Cell Phones", 500),
    product("s6", "Samsung - Galaxy S6 64GB Cell Phone", "Samsung", "Cell Phones", 400),
    product("c1", "Speck - Case for Samsung Galaxy S7 Cell Phones", "Speck", "Phone Cases", 20),
    product(
        "c2", "OtterBox - Defender Case for Samsung Galaxy S6 Cell Phones", "OtterBox", "Phone Cases", 40
    ),
    product("ch", "Belkin - USB-C Charging Dock Charger", "Belkin", "Chargers", 25, "Fits every iPhone."),
    product("cr", "Crème Brûlée Torch", "AT&T", "Kitchen", 30),
    product("no", "The North Face Men's Jacket", "The North Face", "Jackets", 90),
]
HIDDEN = product("h", "Secret Prototype", "Stealth", "Samples", 1, hidden=True)


@pytest.fixture(scope="module")
def shop(stack):
    yield load(stack, "suggested", [*PRODUCTS, HIDDEN], attributes=KINDS).index
    stack.drop("suggested")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("sams", "samsung"),
        ("SAMS", "samsung galaxy"),
        ("samsung ", "samsung galaxy"),
        ("otterbox ", "otterbox case"),
        ("iphone ch", "iphone charger"),
        ("case for s", "case for samsung galaxy"),
        ("usb-", "usb-c"),
        ("at&", "at&t"),
        ("crem", "crème"),
        ("men's j", "men's jacket"),
        ("the no", "the north face"),
        ("", "cell phones"),
    ],
)
def test_a_half_typed_query_is_completed(stack, shop, typed, expected):
    assert expected in stack.suggest(typed, index=shop)


@pytest.mark.parametrize("typed", ["secr", "stea", "zebra", "torch sams", "?!", "s" * 500, ".*", "s* OR ("])
def test_nothing_is_suggested_for_what_the_shop_does_not_show(stack, shop, typed):
    assert stack.suggest(typed, index=shop) == []


@settings(max_examples=25)
@given(st.data(), st.sampled_from([(), ("price<100",), ("category=Phone Cases",), ("brand=Samsung",)]))
def test_every_suggestion_has_a_match(stack_with, shop, data, filters):
    stack = stack_with(reranker="none")
    words = st.sampled_from([word for one in PRODUCTS for word in one.title.split()])
    text = " ".join(data.draw(st.lists(words, min_size=1, max_size=2))) + " "
    found = stack.suggest(text[: data.draw(st.integers(1, len(text)))], index=shop, filters=filters, top=4)
    assert len(found) == len(set(found)) <= 4
    assert [
        (query, filters) for query in found if not stack.search(query, index=shop, filters=filters).total
    ] == []


def test_a_filter_that_leaves_only_cases_suggests_no_phones(stack, shop):
    assert "galaxy s7 cell phone" in stack.suggest("galaxy s7 c", index=shop)
    found = stack.suggest("galaxy s7 c", index=shop, filters=["price<100"])
    assert found[0] == "galaxy s7 case" and "galaxy s7 cell phones" not in found


def test_blocked_products_do_not_count(stack_with, shop):
    everywhere = {"action": "block", "where": ["brand=Belkin"]}
    for_one_query = {"action": "block", "query": "otterbox case", "ids": ["c2"]}
    stack = stack_with(rules=[everywhere, for_one_query])
    assert stack.suggest("belk", index=shop) == []
    found = stack.suggest("otter", index=shop)
    assert "otterbox" in found and "otterbox case" not in found


@pytest.fixture
def query_log(tmp_path):
    counts = {"samsung phone": 90, "Samsung S6": 20, "samsung fridge": 70, "samsung 64gb": 4, "secret": 50}
    path = tmp_path / "searches.csv"
    path.write_text("query,users\n" + "".join(f"{query},{count}\n" for query, count in counts.items()))
    return path


def test_popular_queries_come_first_if_they_match(stack_with, shop, query_log):
    stack = stack_with(query_log=query_log)
    found = stack.suggest("s", index=shop, top=50)
    assert found[:3] == ["samsung phone", "samsung s6", "samsung"]
    assert not {"samsung fridge", "samsung 64gb", "secret"}.intersection(found)
    assert stack.suggest("sa", index=shop, filters=["price>450"], top=2) == ["samsung phone", "samsung"]


def test_the_command(cli, stack, shop, query_log):
    reply = cli.json("suggest", "sa", "--index", shop, "--top", 1, "--query-log", query_log)
    assert reply == {"suggestions": [{"text": "samsung phone"}]}
    assert cli("suggest", "sa", "--index", shop).stdout.splitlines() == stack.suggest("sa", index=shop)
    assert "no field 'size'" in cli("suggest", "s", "--index", shop, "--filter", "size=S", status=2).stderr
    with pytest.raises(UsageError, match="from 1 to 50"):
        stack.suggest("s", index=shop, top=0)


def test_the_service_follows_the_catalogue(stack_with, name, tmp_path):
    stack = stack_with(reranker="none", query_log=tmp_path / "log.jsonl", click_log=tmp_path / "log.jsonl")
    load(stack, name, PRODUCTS, attributes=KINDS)
    with serving(stack, name, tmp_path) as client:

        def suggested(q, **parameters):
            return client.get("/suggest", params={"q": q, **parameters}).json()

        assert suggested("belk", top=1) == {"suggestions": [{"text": "belkin"}]}
        assert suggested("belk", filter="price>25") == suggested("zeb") == {"suggestions": []}
        assert "There are: q, filter, top" in suggested("belk", sort="price")["message"]
        stack.update([{"id": "z", "title": "Zebra"}], index=name)
        stack.delete(["ch"], index=name)
        assert suggested("zeb") == {"suggestions": [{"text": "zebra"}]}
        assert suggested("belk") == {"suggestions": []}


def test_each_locale_has_its_own(stack, name):
    products = [replace(PRODUCTS[4], id="1"), Product("1", "Cámara compacta", locale="es")]
    both = replace(catalogue(products, attributes=KINDS), locales=("us", "es"))
    load_catalogue(stack.changed(encoder="sentence-transformers/all-MiniLM-L6-v2"), name, both)
    assert "cámara compacta" in stack.suggest("cama", index=name, locale="es")
    assert stack.suggest("cama", index=name, locale="us") == []


def test_an_index_of_format_1(stack, name, monkeypatch):
    monkeypatch.setattr(index_config, "FORMAT", 1)
    load(stack, name, PRODUCTS, attributes=KINDS)
    assert {"samsung", "samsung galaxy"} < set(stack.suggest("sams", index=name))


def test_an_external_index_with_its_own_analyzer_and_template(stack, stack_with, name, tmp_path):
    properties = {"name": {"type": "text", "analyzer": "stop"}, "manufacturer": {"type": "keyword"}}
    stack.client.indices.create(
        index=name, mappings={"properties": properties | {"live": {"type": "boolean"}}}
    )
    for one in PRODUCTS:
        document = {"name": one.title, "manufacturer": one.brand, "live": one.id != "ch"}
        stack.client.index(index=name, id=one.id, document=document, refresh=True)
    assert {"samsung", "samsung galaxy"} < set(stack.suggest("sams", index=name))
    assert any(query.startswith("charging") for query in stack.suggest("chargin", index=name))
    template = {
        "query": {"bool": {"must": {"match": {"name": "{{query}}"}}, "filter": {"term": {"live": True}}}}
    }
    (tmp_path / "query.json").write_text(json.dumps(template))
    templated = stack_with(template=tmp_path / "query.json")
    assert templated.suggest("chargin", index=name) == []
    assert "samsung" in templated.suggest("sams", index=name)
    stack.client.indices.delete(index=name)


def test_a_real_export(stack_with, shared_data, name):
    stack, rows = (
        stack_with(embed_tokens=8),
        json.loads((shared_data / "shops/bestbuy-phones.json").read_bytes()),
    )
    stack.ingest([row | {"id": str(number)} for number, row in enumerate(rows)], index=name)
    assert stack.suggest("sams", index=name)[:2] == ["samsung", "samsung galaxy"]
    assert stack.suggest("iphone ch", index=name)[0] == "iphone charger"
    assert stack.suggest("screen p", index=name)[0].startswith("screen protector")
    stack.drop(name)
