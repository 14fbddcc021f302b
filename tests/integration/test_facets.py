"""Filters, facets and sorting agree with one another, and with a plain model of a catalogue with variants."""

import random
import uuid
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esstack.core import Product, Request
from esstack.core.errors import UsageError
from esstack.core.settings.rules import Rule
from esstack.index.building import index_config
from esstack.index.building.backfill import backfill_variants
from esstack.index.building.updates import editing
from esstack.index.facets import FacetSearch
from esstack.index.mappings import field_mappings
from esstack.index.opening import open_index
from esstack.index.reading import multi_search_replies
from esstack.index.variants import matched_variants, sort_order
from tests.support.catalogues import ids, load

KINDS = {"sku": "keyword", "size": "keyword", "price": "number", "stock": "number"}
KINDS |= {"hidden": "boolean", "sale": "boolean", "added": "date"}
OF_VARIANTS = "sku", "size", "color", "price", "stock"


def listed(value):
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def product(id, title, brand="", category="", variants=(), **values):
    for field in {field for variant in variants for field in variant}:
        values[field] = list(dict.fromkeys(v for variant in variants for v in listed(variant.get(field))))
    color = " | ".join(listed(values.pop("color", None)))
    return Product(id, title, brand, color, category, locale="us", attributes=values, variants=list(variants))


def opened(stack, name):
    return open_index(stack.client, name, stack.settings)


def loaded(stack, products, variant_fields=OF_VARIANTS):
    name = f"t{uuid.uuid4().hex[:10]}"
    load(stack, name, products, attributes=KINDS, variant_fields=variant_fields)
    return opened(stack, name)


def reply_to(index, body):
    return multi_search_replies(index.client, [("a test", {"index": index.target}, body)])[0]


def found(index, *filters, scope=(), sort=None):
    request = Request("", filters=filters, scope=scope)
    body = {"query": {"bool": {"filter": index.restrictions(request)}}, "size": 500} | index.ids_only()
    body |= {"sort": sort_order(index, request, sort)} if sort else {}
    found = [index.id_of(hit) for hit in reply_to(index, body)["hits"].get("hits", [])]
    return found if sort else sorted(found)


def facets(index, names, *filters, scope=(), size=20, matching=None):
    request = Request("", filters=filters, scope=scope)
    search = FacetSearch(index, request, matching or {"match_all": {}}, names, size)
    return search.read(reply_to(index, search.body))


def facet(index, name, *filters, **options):
    return facets(index, [name], *filters, **options)[name]


def counts(rows):
    return [(row["value"], row["count"]) for row in rows]


DRESS = product(
    "dress", "Patchwork dress", "Hermès", "Clothing > Dresses", added="2024-03-01",
    variants=[
        {"sku": "PD-S", "size": "Small", "color": "Black", "price": 40, "stock": 0},
        {"sku": "PD-M", "size": "Medium", "color": "Navy Blue", "price": 90, "stock": 2},
        {"sku": "PD-L", "size": "Large", "color": "Black", "price": 60, "stock": 12},
    ],
)  # fmt: skip
SKIRT = product(
    "skirt", "Patchwork skirt", "HERMES", "clothing>Skirts", color="Black", added="2025-01-15",
    variants=[{"size": "small", "price": 70, "stock": 1}, {"size": "Large", "price": 20, "stock": 0}],
)  # fmt: skip
SCARF = product("scarf", "Patchwork scarf", "Hermès", "Clothing", size="Small", price=65, stock=3, sale=True)
MUG = product("mug", "Mug", "Otter Box", "Home > Kitchen > Mugs | Gifts", price=12, color=["Black", "Red"])
PAN = product("pan", "Pan", "OtterBox", "Home > Kitchen", price=30, sale=False)
RUG = product("rug", "Rug", "OtterBox", "Home > Kitchenette")
SECRET = product("secret", "Patchwork sample", "Zed", "Home", price=1, hidden=True)
SHOP = [DRESS, SKIRT, SCARF, MUG, PAN, RUG, SECRET]


@pytest.fixture(scope="module")
def shop(stack):
    index = loaded(stack, SHOP)
    yield index
    stack.drop(index.name)


@pytest.mark.parametrize("stage", ["bm25", "dense", "hybrid"])
def test_filters_hold_on_one_and_the_same_variant(stack, shop, stage):
    request = Request("patchwork dress", filters=("size=Small",), scope=("stock>0",))
    (ranking,) = stack.pipeline(shop.name).run([request], stage)
    assert sorted(ranking.ids) == ["scarf", "skirt"]


def test_a_rule_picks_by_one_variant(stack_with, shop):
    rules = [Rule(action="block", where=["size=Small", "stock>0"])]
    hits = ids(stack_with(rules=rules, reranker="none").search("patchwork", index=shop.name))
    assert hits[0] == "dress" and not {"skirt", "scarf"} & set(hits)


def test_an_exclusion_keeps_a_product_that_has_another_variant(shop):
    assert found(shop, "color!=black") == ["dress", "pan", "rug", "scarf"]
    assert found(shop, "color!=black", "price<70") == ["pan", "scarf"]


def test_a_category_includes_those_below_it(shop):
    assert found(shop, "category=home>kitchen") == found(shop, "category=Home  > Kitchen") == ["mug", "pan"]
    assert found(shop, "category=Home", "category!=Home > Kitchen") == ["rug"]
    assert found(shop, "category=Kitchen") == []


@pytest.mark.parametrize("filter", ["category=Home > Kitchen", "brand=bebe", "capacity=350 ml"])
def test_a_search_takes_a_parent_category_and_any_spelling(stack, name, tmp_path, filter):
    rows = [
        "id,title,brand,category,capacity",
        "a,Mug,Bébé,Home > Kitchen > Mugs,350ml",
        "b,Mug,Zed,Gifts,1l",
    ]
    (tmp_path / "mugs.csv").write_text("\n".join(rows), encoding="utf-8")
    stack.ingest(tmp_path / "mugs.csv", index=name)
    assert ids(stack.search("mug", index=name, filters=[filter], stage="hybrid")) == ["a"]


def test_a_facet_has_one_value_for_all_spellings_and_its_own_filter_does_not_narrow_it(shop):
    assert facet(shop, "brand", "brand=otter box") == [
        {"value": "Hermès", "count": 3},
        {"value": "OtterBox", "count": 3, "selected": True},
    ]
    assert found(shop, "brand=hermes") == ["dress", "scarf", "skirt"]
    assert counts(facet(shop, "brand", scope=("brand=otterbox",))) == [("OtterBox", 3)]


def test_selected_values_are_listed_past_the_size(shop):
    rows = facet(shop, "brand", "brand=otterbox", "brand=Nobody", size=1)
    assert counts(rows) == [("Hermès", 3), ("OtterBox", 3), ("Nobody", 0)]
    assert facet(shop, "sale", "sale=yes")[1] == {"value": "true", "count": 1, "selected": True}


def test_a_category_facet_is_a_tree_that_opens_below_the_selected_one(shop):
    rows = facet(shop, "category", "category=home > kitchen", size=1)
    assert counts(rows) == [("Clothing", 3), ("Home", 3), ("Home > Kitchen", 2), ("Home > Kitchen > Mugs", 1)]
    assert rows[2] == {
        "value": "Home > Kitchen", "count": 2, "selected": True, "label": "Kitchen", "depth": 1, "parent": "Home",
    }  # fmt: skip
    assert ("Clothing > Skirts", 1) in counts(facet(shop, "category"))


def test_dates_and_empty_match_sets(shop):
    dates = facet(shop, "added")
    assert (dates["min"][:10], dates["max"][:10], dates["count"]) == ("2024-03-01", "2025-01-15", 2)
    assert facets(shop, ["price", "size", "category"], "stock>0", matching={"match_none": {}}) == {
        "price": {"min": None, "max": None, "count": 0, "buckets": []}, "size": [], "category": [],
    }  # fmt: skip
    with pytest.raises(UsageError, match="no field 'weight'"):
        facet(shop, "weight")


def test_products_sort_by_the_variants_that_pass(shop):
    assert found(shop, sort="price") == ["mug", "skirt", "pan", "dress", "scarf", "rug"]
    assert found(shop, "stock>0", sort="price") == ["dress", "scarf", "skirt"]
    assert found(shop, "stock>0", sort="-price") == ["dress", "skirt", "scarf"]
    assert found(shop, sort="category") == ["scarf", "dress", "skirt", "pan", "mug", "rug"]


@pytest.mark.parametrize(
    ("text", "filters", "sort", "sku"),
    [
        ("women's dress", (), None, "PD-L"),
        ("dress", ("size=small",), None, "PD-S"),
        ("dress 2", (), None, "PD-L"),
        ("navy dress", (), None, "PD-M"),
        ("small black dress", (), None, "PD-S"),
        ("small dress", ("stock>0",), None, "PD-L"),
        ("large pds", (), None, "PD-S"),
        ("navy dress", (), "price", "PD-S"),
        ("dress", ("stock>0",), "price", "PD-L"),
        ("dress", (), "-price", "PD-M"),
        ("navy dress", (), "brand", "PD-M"),
    ],
)
def test_the_variant_to_show(shop, text, filters, sort, sku):
    shown = matched_variants(shop, Request(text, filters=filters), [DRESS, SCARF], sort)
    assert {id: variant["sku"] for id, variant in shown.items()} == {"dress": sku}


def test_the_variant_to_show_may_be_the_last_of_hundreds(stack):
    bolt = product("bolt", "Bolt", variants=[{"sku": f"B{n}", "stock": 1} for n in range(300)])
    shown = matched_variants(loaded(stack, [bolt]), Request("b299", filters=("stock>0",)), [bolt])
    assert shown["bolt"]["sku"] == "B299"


def test_variants_are_not_taken_for_products(stack, shop, name):
    assert shop.count() == len(SHOP)
    assert {p.id: list(p.variants) for p in shop.products()} == {p.id: p.variants for p in SHOP}
    assert stack.copy(shop.name, index=name).products == len(SHOP)
    assert stack.copy(shop.name, index=name).unchanged == len(SHOP)
    assert found(opened(stack, name), "size=Small", "stock>0") == ["scarf", "skirt"]
    assert stack.delete(["dress"], index=name).products == len(SHOP) - 1
    sweep = stack.sweep_ann(index=name, types=["flat"])
    assert sweep.protocol["vectors"] == len(SHOP) - 1


@pytest.mark.parametrize("before", [(), ("size", "stock")])
def test_products_written_before_a_field_varied_stay_right(stack, before):
    skirt = product(
        "skirt", "Skirt", price=70, variants=[{"size": "Small", "stock": 1}, {"size": "Large", "stock": 0}]
    )
    old = loaded(stack, [SCARF, skirt] if before else [SCARF, replace(skirt, variants=())], before)
    recipe = old.recipe.model_copy(update={"variant_fields": OF_VARIANTS})
    stack.client.indices.put_mapping(index=old.target, properties=field_mappings(recipe))
    with editing(old.name, stack.client, stack.settings, stack.models) as editor:
        editor.upsert([(DRESS, None)], 1)
    index = opened(stack, old.name)
    assert found(index, "size=Small", "stock>0", "price<80") == ["scarf", "skirt"]
    assert counts(facet(index, "size", "stock>0", "price>62"))[0] == ("Small", 2)
    assert facet(index, "price", "stock>0")["count"] == 3

    assert [backfill_variants(stack.client, index.build) for _ in range(2)] == [2, 0]
    assert found(index, "stock>0", sort="-price") == ["dress", "skirt", "scarf"]
    assert found(index, "stock>0", "size!=large", sort="price")[0] == "scarf"
    assert len(stack.search("scarf", index=index.name, stage="dense")) > 0


@pytest.fixture(params=["format 1", "external"])
def without_keys(request, stack, name, monkeypatch):
    products = [replace(p, variants=()) for p in (DRESS, SKIRT, SCARF, MUG, PAN, RUG)]
    products[3] = replace(MUG, brand="otterbox")
    if request.param == "format 1":
        monkeypatch.setattr(index_config, "FORMAT", 1)
        return loaded(stack, products, ())
    properties = {"title": {"type": "text"}, "price": {"type": "float"}}
    properties |= {field: {"type": "keyword"} for field in ("brand", "category")}
    stack.client.indices.create(index=name, mappings={"properties": properties})
    for p in products:
        document = {"title": p.title, "brand": p.brand, "category": p.category.split(" | ")}
        stack.client.index(index=name, id=p.id, document=document | {"price": p.value("price")}, refresh=True)
    request.addfinalizer(lambda: stack.client.indices.delete(index=name))
    return opened(stack, name)


def test_an_index_without_keys_has_facets_that_lead_to_their_counts(without_keys):
    index = without_keys
    read = facets(index, ["brand", "category", "price"])
    assert counts(read["brand"]) == [("OtterBox", 3), ("Hermès", 2), ("HERMES", 1)]
    assert {("Clothing", 3), ("Home > Kitchen", 2)} < set(counts(read["category"]))
    for field in ("brand", "category"):
        assert all(len(found(index, f"{field}={value}")) == count for value, count in counts(read[field]))
    for bucket in read["price"]["buckets"]:
        assert len(found(index, f"price>={bucket['from']}", f"price<{bucket['to']}")) == bucket["count"]
    assert found(index, "category=home", "category!=home>kitchen") == ["rug"]
    assert ("Home > Kitchen", 2) in counts(facet(index, "category", "category=home", size=1))
    assert found(index, sort="-price") == ["dress", "skirt", "scarf", "pan", "mug", "rug"]


VALUES = {
    "brand": ["Acme", "ACME", "acme", "Bébé", "bebe", "Zed"],
    "category": ["A", "A > B", "a>b", "A > B > C", "A > Bb", "D > B", "E"],
    "size": ["S", "s", "M", "L"],
    "color": ["Black", "black", "Red", "Sky Blue", "skyblue"],
    "price": [0, 4.5, 9.99, 10, 12, 19, 20, 35, 48, 99, 100, 260, 1500],
    "stock": [-1, 0, 1, 7],
}
COMPARISONS = {"<": float.__lt__, "<=": float.__le__, ">": float.__gt__, ">=": float.__ge__}


def random_product(number):
    chance = random.Random(number)

    def values(fields):
        return {
            field: chance.sample(VALUES[field], 2) if chance.random() < 0.15 else chance.choice(VALUES[field])
            for field in fields
            if chance.random() < 0.9
        }

    varying = chance.sample(["size", "color", "price", "stock"], chance.choice([0, 2, 3, 4]))
    own = values(sorted(VALUES.keys() - set(varying)))
    own |= {field: " | ".join(listed(own.get(field))) for field in ("brand", "category")}
    variants = [values(varying) for _ in range(chance.randint(1, 4))] if varying else []
    return product(f"p{number:02}", "Thing", variants=variants, hidden=chance.random() < 0.1, **own)


CATALOGUE = [random_product(number) for number in range(60)]


def keys(field, value):
    """A category's ancestors come first."""
    if not isinstance(value, str):
        return [float(value)]
    parts = value.lower().replace("é", "e").replace(" ", "").split(">")
    return [">".join(parts[: n + 1]) for n in range(len(parts))]


def offers(item):
    """For each variant, or for a simple product, every field's keys and whether they are the variant's own."""
    for variant in item.variants or [{}]:
        offer = {}
        for field in VALUES:
            varies = any(field in each for each in item.variants)
            value = variant.get(field) if varies else item.value(field)
            values = listed(value.split(" | ") if isinstance(value, str) and value else value)
            offer[field] = {key for each in values for key in keys(field, each)}, varies
        yield offer


def passes(offer, filters):
    for field, (held, varies) in offer.items():
        asked = [(sign, keys(field, value)[-1]) for name, sign, value in filters if name == field]
        wanted, excluded = ({key for sign, key in asked if sign == wanted} for wanted in ("=", "!="))
        bounds = [(COMPARISONS[sign], key) for sign, key in asked if sign in COMPARISONS]
        if wanted and not held & wanted:
            return False
        if held & excluded and not (varies and held - excluded):
            return False
        if bounds and not any(all(holds(value, key) for holds, key in bounds) for value in held):
            return False
    return True


def model(filters, scope):
    """The offers that pass, by product."""
    shown = (item for item in CATALOGUE if not item.value("hidden"))
    passing = {p.id: [o for o in offers(p) if passes(o, filters) and passes(o, scope)] for p in shown}
    return {id: kept for id, kept in passing.items() if kept}


def held_values(passing, field):
    return {key for offer in passing for key in offer[field][0]}


def conditions(field):
    signs = ["=", "!=", *COMPARISONS] if field in ("price", "stock") else ["=", "=", "!="]
    return st.tuples(st.just(field), st.sampled_from(signs), st.sampled_from(VALUES[field]))


def filter_lists(most):
    """No field has two bounds on one side, which different values of a list could meet."""
    any_field = st.sampled_from(list(VALUES)).flatmap(conditions)
    return st.lists(
        any_field, max_size=most, unique_by=lambda c: (c[0], c[1][0], c[1] in COMPARISONS or c[2])
    )


def written(filters):
    return tuple("".join(map(str, each)) for each in filters)


@pytest.fixture(scope="module")
def random_shop(stack):
    index = loaded(stack, CATALOGUE)
    yield index
    stack.drop(index.name)


@settings(max_examples=100)
@given(filters=filter_lists(3), scope=filter_lists(1))
def test_totals_and_facet_counts_agree_with_a_plain_model(random_shop, filters, scope):
    assert found(random_shop, *written(filters), scope=written(scope)) == sorted(model(filters, scope))
    for field, read in facets(random_shop, list(VALUES), *written(filters), scope=written(scope)).items():
        others = [each for each in filters if each[0] != field]
        by_product = [held_values(passing, field) for passing in model(others, scope).values()]
        expected = Counter(key for held in by_product for key in held)
        if field in ("price", "stock"):
            ends = min(expected, default=None), max(expected, default=None)
            assert (read["min"], read["max"], read["count"]) == (*ends, sum(map(bool, by_product)))
            assert all(sum(b["from"] <= value < b["to"] for b in read["buckets"]) == 1 for value in expected)
            leads = [([(field, ">=", b["from"]), (field, "<", b["to"])], b["count"]) for b in read["buckets"]]
        else:
            assert {keys(field, value)[-1]: count for value, count in counts(read) if count} == expected
            selected = {
                keys(field, value)[-1] for name, sign, value in filters if (name, sign) == (field, "=")
            }
            assert {keys(field, row["value"])[-1] for row in read if row.get("selected")} == selected
            leads = [([(field, "=", value)], count) for value, count in counts(read)]
        assert all(len(model([*others, *added], scope)) == count for added, count in leads)
        for added, count in leads[:1]:
            assert len(found(random_shop, *written([*others, *added]), scope=written(scope))) == count


@given(
    filters=filter_lists(2),
    scope=filter_lists(1),
    field=st.sampled_from(["price", "stock", "size", "brand"]),
    descending=st.booleans(),
)
def test_the_order_and_the_variants_shown_agree_with_a_plain_model(
    random_shop, filters, scope, field, descending
):
    pick, sort, passing = max if descending else min, "-" * descending + field, model(filters, scope)
    values = {id: pick(held_values(kept, field), default=None) for id, kept in sorted(passing.items())}
    expected = sorted((id for id in values if values[id] is not None), key=values.get, reverse=descending)
    expected += [id for id in values if values[id] is None]
    assert found(random_shop, *written(filters), scope=written(scope), sort=sort) == expected

    products = [item for item in CATALOGUE if item.id in passing]
    request = Request("", filters=written(filters), scope=written(scope))
    shown = matched_variants(random_shop, request, products, sort)
    assert list(shown) == [item.id for item in products if item.variants]
    for item in filter(lambda item: item.variants, products):
        offer = list(offers(item))[item.variants.index(shown[item.id])]
        assert offer in passing[item.id]
        assert pick(offer[field][0], default=None) == values[item.id]
