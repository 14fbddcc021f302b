"""Indices that version 0.2.0 built, before, during and after their upgrade."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from esstack import Stack
from esstack.core.errors import DataError, ServerError
from esstack.core.settings.defaults import ENGLISH_MODELS
from esstack.index.builds import serving_build
from esstack.index.reading import scan
from tests.support.catalogues import build_names, example, held, ids, listing, write_esci
from tests.support.distributions import language_analyzers
from tests.support.shops import Interruption, cut_off, ending, live_index, mugs, outcome_of, record

SHOP = """Ref,Name,Brand,Categories,Price,Added,Tags,Material,SKU
001,Red Bull energy drink,Red Bull,Drinks > Energy,1.5,2025-01-31,"caffeine, party",aluminium,RB-250X4
002,Memory card 128 GB,SanDisk,Tech > Storage,19,2025-02-01,camera,,SD-128A1
003,Café mug,Émile,Kitchen > Mugs,9.5,,gift,stoneware,
004,Tea mug,EMILE,Kitchen,4,,,,
"""
GAINED = {"redbull": "001", "128gb": "002", "rb250": "001", "caffeine": "001", "stoneware": "003"}
SHOPIFY = """Handle,Title,Vendor,Type,Tags,Option1 Name,Option1 Value,Variant SKU,Variant Price
tee,Plain tee,Acme,Shirts,"summer, organic",Size,38,TEE-38,20
tee,,,,,,40,TEE-40,22
cap,Cap,Acme,Hats,,Size,One,CAP-56,9
"""
WOOCOMMERCE = """ID,Type,SKU,Name,Categories,Tags,Parent,Attribute 1 name,Attribute 1 value(s)
tee,variable,t,Plain tee,Clothing > Shirts,"summer, organic",,Size,"38, 40"
cap,simple,c,Cap,Clothing > Hats,,,Size,56
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("esstack.index.connection.FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr("esstack.index.building.lease.RENEWAL_SECONDS", 0.2)
    Path("shop.csv").write_text(SHOP, "utf-8")
    Path("change.csv").write_text("Ref,Name\n004,Milk jug\n")


@pytest.fixture
def built_by_0_2(release, stack, name):
    def build(*arguments):
        release.cli(*arguments, "--index", name)
        assert format_of(stack, name) == 1
        return name

    return build


@pytest.fixture
def shop(built_by_0_2):
    return built_by_0_2("ingest", "shop.csv", "--column", "id=Ref")


def format_of(stack, name):
    return serving_build(stack.client, name).record.recipe.format


def documents(stack, name, fields=True):
    return {hit["_id"]: hit["_source"] for hit in scan(stack.client, name, source=fields)}


def content(stack, name):
    return documents(stack, name, {"excludes": ["terms", "keys", "category_paths"]})


def lexical(stack, text, name, **request):
    return ids(stack.search(text, index=name, stage="bm25", **request))


@pytest.fixture
def literal(stack_with):
    """With no spelling correction to make up for what the index lacks."""
    return stack_with(understand=[], reranker="none")


def test_it_keeps_every_product_vector_and_judgment_and_loads_no_model(
    cluster, stack, built_by_0_2, tmp_path, monkeypatch
):
    name = built_by_0_2("ingest", "sample", "--set", "bm25_k1=0.9", "--shards", 2)
    before, judgments, old = content(stack, name), stack.judgments(name), record(stack, name)
    with monkeypatch.context() as patch:
        patch.delattr("esstack.models.model_cache.ModelCache.encoder")
        report = Stack(**cluster, home=tmp_path / "bare").upgrade(name)
    assert (report.format, report.products, report.queries, report.unchanged) == (2, 300, 30, False)
    assert (content(stack, name), stack.judgments(name)) == (before, judgments)
    new = record(stack, name)
    assert new.recipe.model_copy(update={"format": 1, "searched_attributes": ()}) == old.recipe
    assert (new.source, new.data_hash) == (old.source, old.data_hash)
    assert stack.ingest("sample", index=name).unchanged  # So it has kept its settings too.


def test_it_gives_what_a_fresh_ingest_gives(cli, stack, literal, shop):
    assert [text for text, id in GAINED.items() if id in lexical(literal, text, shop)] == []
    said = cli("upgrade", "--index", shop).stdout
    assert "searched too: material, tags" in said and "need a fresh `esstack ingest`" in said
    assert {text: lexical(literal, text, shop)[0] for text in GAINED} == GAINED
    for filter in ("brand=emile", "category=kitchen"):
        assert sorted(lexical(literal, "mug", shop, filters=[filter])) == ["003", "004"]

    fresh = stack.ingest("shop.csv", index=f"{shop}-fresh", columns={"id": "Ref"}).index
    assert documents(stack, shop) == documents(stack, fresh)
    assert record(stack, shop).recipe == record(stack, fresh).recipe
    assert cli.json("update", "change.csv", "--index", shop)["changed"] == 1  # It knows the id's column.
    assert lexical(literal, "milkjug", shop) == ["004"]


def test_the_format_is_shown_and_a_current_index_is_left_alone(cli, stack, shop):
    def shown():
        rows = [
            (row["state"], row["format"]) for row in cli.json("indices")["indices"] if row["name"] == shop
        ]
        return rows, next(c["detail"] for c in cli.json("doctor")["checks"] if c["name"] == "indices")

    Path("labels.csv").write_text("query,id,grade\nmug,003,1\n")
    evaluate = "evaluate", "--index", shop, "--judgments", "labels.csv", "--reranker", "none"
    assert cli(*evaluate).stderr.count(f"esstack upgrade --index {shop}") == 1
    rows, checked = shown()
    assert rows == [("serving", 1)]
    assert f"{shop} (4 products) in format 1" in checked and "esstack upgrade" in checked

    cli("upgrade", "--index", shop)
    rows, checked = shown()
    assert rows == [("previous", 1), ("serving", 2)] and f"{shop} (4 products) in format 2" in checked
    assert "upgrade" not in cli(*evaluate).stderr
    builds = stack.builds()
    assert "nothing was changed" in cli("upgrade", "--index", shop).stdout
    assert stack.builds() == builds
    assert "There is no index" in cli("upgrade", "--index", f"{shop}-none", status=1).stderr


def test_a_rollback_gives_back_what_version_0_2_can_search(cli, stack, release, shop):
    stack.update("change.csv", index=shop)
    before = documents(stack, shop)
    stack.upgrade(shop)
    assert held(stack, shop)["004"] == "Milk jug"
    assert "lacks those changes" not in cli("rollback", "--index", shop).stderr
    assert documents(stack, shop) == before
    assert "Milk jug" in release.cli("search", "jug", "--index", shop, "--stage", "bm25")
    assert cli.json("rollback", "--index", shop)["format"] == 2
    stack.delete("004", index=shop)
    assert "lacks those changes" in cli("rollback", "--index", shop).stderr


def test_an_upgrade_that_is_cut_off_loses_nothing(stack, proxied, proxy, shop):
    before, (old,) = content(stack, shop), build_names(stack, shop)
    for moment in ("_bulk", "_aliases"):
        proxy.intercept = cut_off(ending(moment))
        with pytest.raises(ServerError):
            proxied.upgrade(shop)
        assert (format_of(stack, shop), content(stack, shop)) == (1, before)
    assert build_names(stack, shop) != [old]
    new = stack.upgrade(shop).build
    assert (build_names(stack, shop), content(stack, shop)) == ([old, new], before)


def test_an_update_meanwhile_is_refused_or_lasts(stack, stack_with, proxied, proxy, shop, tmp_path):
    def update():
        refusal = outcome_of(partial(stack_with(home=tmp_path).update, "change.csv", index=shop))
        stack.client.delete(index=shop, id="001")  # As one of version 0.2 may, which knows no lease.
        return refusal

    proxy.intercept = meanwhile = Interruption(ending("_bulk"), update)
    with pytest.raises(ServerError, match="changed during the upgrade"):
        proxied.upgrade(shop)
    assert "is being changed by `esstack upgrade`" in str(meanwhile.outcome)
    stack.upgrade(shop)
    assert sorted(held(stack, shop)) == ["002", "003", "004"]


def test_a_product_without_a_vector_stops_it(stack, shop):
    source = documents(stack, shop, {"excludes": ["vector"]})["002"]
    stack.client.index(index=shop, id="002", document=source)
    with pytest.raises(DataError, match="'002' has no stored vector"):
        stack.upgrade(shop)
    assert len(build_names(stack, shop)) == format_of(stack, shop) == 1


def test_each_locale_keeps_its_products(stack, built_by_0_2):
    titles = {"us": "Red Bull", "es": "Coca Cola"}
    examples = [example(number, "drink", "A", locale=locale) for number, locale in enumerate(titles)]
    folder = write_esci(Path("esci"), examples, [listing("A", title, at) for at, title in titles.items()])
    name = built_by_0_2("ingest", folder, "--locale", "us,es", "--encoder", ENGLISH_MODELS["encoder"])
    before = content(stack, name), stack.judgments(name)
    stack.upgrade(name)
    assert (content(stack, name), stack.judgments(name)) == before
    assert lexical(stack, "cocacola", name, locale="es") == ["A"]


@pytest.mark.parametrize("export", [SHOPIFY, WOOCOMMERCE], ids=["shopify", "woocommerce"])
def test_a_shops_tags_and_options_are_searched_but_not_their_headings(stack, literal, built_by_0_2, export):
    Path("export.csv").write_text(export)
    name = built_by_0_2("ingest", "export.csv")
    stack.upgrade(name)
    found = {text: lexical(literal, text, name) for text in ("organic", "40", "hat", "size", "simple")}
    assert found == {"organic": ["tee"], "40": ["tee"], "hat": ["cap"], "size": [], "simple": []}


def test_server_analysis_is_kept_only_if_asked_for(cli, stack, proxy, built_by_0_2):
    def with_analyzers(request, forward):
        body = request.body.replace(b'"analyzer":"english"', b'"analyzer":"standard"')
        return language_analyzers(replace(request, body=body), forward)

    proxy.intercept, at_the_proxy = with_analyzers, ("--url", proxy.url)
    name = built_by_0_2("ingest", "shop.csv", "--column", "id=Ref", *at_the_proxy)
    upgrade, ingest = (("upgrade",), ("ingest", "shop.csv"))
    for commands, analysis in [
        ([upgrade], "python"),
        ([ingest], "python"),
        ([(*upgrade, "--set", "analysis=server"), (*ingest, "--force")], "server"),
    ]:
        assert record(stack, name).recipe.analysis == "server"
        notices = "".join(cli(*command, "--index", name, *at_the_proxy).stderr for command in commands)
        assert (record(stack, name).recipe.analysis, format_of(stack, name)) == (analysis, 2)
        assert ("export it again" in notices) == (analysis == "python")
        stack.rollback(name)


def test_an_ingest_of_the_same_file_gives_format_2_and_embeds_nothing(stack, shop):
    report = stack.ingest("shop.csv", index=shop)
    assert (report.unchanged, report.embedded, format_of(stack, shop)) == (False, 0, 2)


def test_a_copy_of_an_unchanged_source_gives_format_2(cli, stack, name, built_by_0_2):
    copy = "copy", live_index(stack, f"{name}-live", mugs(3)), "--id-field", "sku", "--text-fields", "label"
    built_by_0_2(*copy)
    cli("copy", name, "--index", f"{name}-second")
    assert cli.json(*copy, "--index", name)["embedded"] == 0
    assert format_of(stack, name) == 2
    assert documents(stack, name) == documents(stack, f"{name}-second")


def test_a_presets_copy_follows_its_index_and_keeps_its_analysis(stack, stack_with, release, shop):
    release.cli("search", "mug", "--index", shop, "--preset", "reference", "--stage", "bm25")
    reference, copy = stack_with(preset="reference"), f"{shop}.reference"
    order = lexical(reference, "tea mug", shop)
    assert (order, format_of(stack, copy)) == (["004", "003"], 1)
    assert "keeps its whitespace analysis" in stack.upgrade(copy).notes[0]
    assert lexical(reference, "tea mug", shop) == order
    stack.rollback(copy)
    stack.upgrade(shop)
    assert (lexical(reference, "tea mug", shop), format_of(stack, copy)) == (order, 2)


def test_tuning_sweeping_and_exporting_work_in_both_formats(stack, literal, built_by_0_2):
    name = built_by_0_2("ingest", "sample")
    for format in (1, 2):
        assert format_of(stack, name) == format
        literal.tune(index=name, out=f"tuned{format}", bm25=True, sample=10)
        assert Path(f"tuned{format}/esstack.toml").exists()
        swept = literal.sweep_ann(index=name, types=["flat"])
        assert min(row["recall"] for row in swept.rows) == 1
        exported = literal.export(index=name, query="water bottle")
        hits = stack.client.search(index=name, body=exported.request)["hits"]["hits"]
        assert "bottle" in hits[0]["_source"]["title"].lower() and exported.scores["request"] > 0.6
        stack.upgrade(name)
