"""A load that would remove much of an index is refused."""

import pytest

from esstack.core.errors import DataError, ServerError
from esstack.core.settings.defaults import ENGLISH_MODELS
from tests.support.catalogues import build_names, example, held, listing, write_esci
from tests.support.shops import Interruption, as_stored_by_0_2, ending, export, live_index, mugs, record

FIELDS = ("--id-field", "sku", "--text-fields", "label")


@pytest.fixture
def shop(stack, name, tmp_path):
    stack.ingest(export(tmp_path, mugs(9)), index=name)
    return name


def test_a_cut_off_export_is_refused_until_it_is_allowed(cli, stack, shop, tmp_path):
    before = build_names(stack, shop)
    arguments = "ingest", export(tmp_path, mugs(2)), "--index", shop
    for force in ([], ["--force"]):
        message = cli(*arguments, *force, status=1).stderr
        assert all(part in message for part in ("holds 9 products", "has 2", "7 would", "--allow-shrink"))
    assert (held(stack, shop), build_names(stack, shop)) == (mugs(9), before)
    cli(*arguments, "--allow-shrink")
    assert held(stack, shop) == mugs(2)


def test_a_third_may_go_and_no_more(stack, shop, tmp_path):
    with pytest.raises(DataError, match="4 would be removed"):
        stack.ingest(export(tmp_path, mugs(5)), index=shop)
    assert stack.ingest(export(tmp_path, mugs(6)), index=shop).products == 6


def test_as_many_products_under_other_ids_remove_them_all(stack, shop, tmp_path):
    with pytest.raises(DataError, match="9 would be removed"):
        stack.ingest(export(tmp_path, mugs(9, "other")), index=shop)


def test_one_id_in_two_locales_counts_twice(stack_with, name, tmp_path):
    listings = [listing(id, "Mug", locale) for id in "AB" for locale in ("us", "es")]
    source = write_esci(tmp_path, [example(1, "mug", "A")], listings)
    stack = stack_with(**ENGLISH_MODELS)
    stack.ingest(source, index=name)
    assert stack.ingest(source, index=name, locale="us,es").products == 4
    assert stack.ingest(source, index=name).unchanged
    with pytest.raises(DataError, match="2 would be removed"):
        stack.ingest(source, index=name, locale="us")


def test_products_that_updates_added_count(stack, shop, tmp_path):
    stack.update(export(tmp_path, mugs(5, "new")), index=shop)
    with pytest.raises(DataError, match="holds 14 products"):
        stack.ingest(export(tmp_path, mugs(9)), index=shop)


@pytest.mark.parametrize("rewritten", [mugs(1), mugs(9, "other")])
def test_an_export_that_is_rewritten_while_it_is_loaded_is_refused(
    stack, proxied, proxy, shop, tmp_path, rewritten
):
    def starts_the_build(request):
        return request.method == "PUT" and "vector" in request.body.decode()

    proxy.intercept = Interruption(starts_the_build, lambda: export(tmp_path, rewritten))
    with pytest.raises(DataError, match="changed while it was read"):
        proxied.ingest(export(tmp_path, mugs(9) | {"p0": "Jug"}), index=shop)
    assert held(stack, shop) == mugs(9)


@pytest.mark.parametrize("first_load", ["copy", "ingest"])
def test_a_copy_of_a_source_that_is_being_refilled_is_refused(cli, stack, name, tmp_path, first_load):
    source = live_index(stack, f"{name}-live", mugs(9))
    first = [source, *FIELDS] if first_load == "copy" else [export(tmp_path, mugs(9))]
    cli(first_load, *first, "--index", name)
    live_index(stack, source, mugs(1))
    assert "--allow-shrink" in cli("copy", source, "--index", name, *FIELDS, status=1).stderr
    assert held(stack, name) == mugs(9)
    assert cli.json("copy", source, "--index", name, *FIELDS, "--allow-shrink")["deleted"] == 8
    cli("rollback", "--index", name)
    assert held(stack, name) == mugs(9)


def test_a_copy_that_changes_most_products_can_be_rolled_back(cli, stack, name):
    source = live_index(stack, f"{name}-live", mugs(9))
    cli("copy", source, "--index", name, *FIELDS)
    live_index(stack, source, dict.fromkeys(mugs(9), "Placeholder"))
    assert cli.json("copy", source, "--index", name, *FIELDS)["changed"] == 9
    cli("rollback", "--index", name)
    assert held(stack, name) == mugs(9)


@pytest.mark.parametrize("counted", [False, True])
def test_a_source_that_is_emptied_during_a_copy_removes_nothing(stack, stack_with, proxy, name, counted):
    source = live_index(stack, f"{name}-live", mugs(9))
    copier = stack_with(url=proxy.url, id_field="sku", text_fields="label")
    copier.copy(source, index=name)
    moment = ending(f"{source}/_count" if counted else f"{source}/_pit")
    proxy.intercept = Interruption(moment, lambda: live_index(stack, source, mugs(1)), after=True)
    if counted:
        with pytest.raises(DataError, match="8 would be removed"):
            copier.copy(source, index=name)
    else:
        assert copier.copy(source, index=name).unchanged == 9
    assert held(stack, name) == mugs(9)


def test_the_demo_replaces_its_own_index_whole(cli, stack, name, tmp_path):
    folder = tmp_path / "beir"
    (folder / "qrels").mkdir(parents=True)
    (folder / "corpus.jsonl").write_text('{"_id": "d", "title": "Tea", "text": "Brew it for three minutes."}')
    (folder / "queries.jsonl").write_text('{"_id": "q", "text": "tea"}')
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq\td\t1\n")
    stack.ingest("sample", index=name, disposable=True)
    cli("demo", "--data", folder, "--index", name, "--out", tmp_path / "out", "--set", "bm25_k1=2")
    assert (list(held(stack, name)), record(stack, name).recipe.bm25_k1) == (["d"], 2)
    stack.ingest(export(tmp_path, mugs(2)), index=name, disposable=True)
    assert (record(stack, name).recipe.bm25_k1, record(stack, name).queries) == (1.2, 0)


def test_the_demo_does_not_replace_a_shops_index(cli, stack, shop, tmp_path):
    assert "another --index" in cli("demo", "--index", shop, "--out", tmp_path / "out", status=1).stderr
    assert held(stack, shop) == mugs(9)


@pytest.mark.parametrize("adoption", ["ingest", "update"])
def test_the_demos_index_becomes_the_shops_once_it_loads_or_edits_it(stack, name, tmp_path, adoption):
    stack.ingest(export(tmp_path, mugs(3)), index=name, disposable=True)
    getattr(stack, adoption)(export(tmp_path, mugs(3 + (adoption == "update"))), index=name)
    stack.ingest(export(tmp_path, mugs(3)), index=name, disposable=True)
    with pytest.raises(DataError, match="--allow-shrink"):
        stack.ingest("sample", index=name, disposable=True)


def test_a_presets_copy_follows_its_index_however_much_that_shrinks(stack, stack_with, shop, tmp_path):
    reference = stack_with(preset="reference", reranker="none")
    assert held(reference, shop) == mugs(9)
    as_stored_by_0_2(stack, f"{shop}.reference")
    for left in (4, 1):
        stack.ingest(export(tmp_path, mugs(left)), index=shop, allow_shrink=True)
        assert held(reference, shop) == mugs(left)


def test_a_preset_does_not_replace_an_index_that_has_the_name_of_its_copy(stack, stack_with, shop, tmp_path):
    reference = stack_with(preset="reference", reranker="none")
    reference.ingest(export(tmp_path, mugs(2, "own")), index=f"{shop}.reference")
    with pytest.raises(ServerError, match="another index has it"):
        reference.search("mug", index=shop)
    assert held(stack, f"{shop}.reference") == mugs(2, "own")


def test_an_ingest_says_how_many_products_it_removed(cli, shop, tmp_path):
    assert "2 removed" in cli("ingest", export(tmp_path, mugs(7) | {"new": "Jug"}), "--index", shop).stdout
    assert "removed" not in cli("ingest", export(tmp_path, mugs(9) | {"new": "Jug"}), "--index", shop).stdout


@pytest.mark.parametrize(
    "changed", [{}, mugs(4, "new") | {"p0": "Jug", "p1": "Pot"}], ids=["in place", "anew"]
)
def test_a_copy_says_how_many_products_it_removed(cli, stack, name, changed):
    cli("copy", live_index(stack, f"{name}-live", mugs(9)), "--index", name, *FIELDS)
    source = live_index(stack, f"{name}-live", mugs(7) | changed)
    assert "2 deleted" in cli("copy", source, "--index", name).stdout
