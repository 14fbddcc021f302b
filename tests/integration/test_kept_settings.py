"""An index keeps its judgments, and how it was built, until it is told otherwise."""

import openpyxl
import pytest

from esstack.core.errors import ServerError
from esstack.core.settings.defaults import ENGLISH_MODELS, MULTILINGUAL_MODELS
from esstack.data.bundled import read_sample
from esstack.data.catalogue import Selection
from tests.support.catalogues import build_names, held
from tests.support.shops import as_stored_by_0_2, export, live_index, mugs, record

GIVEN = {
    "locale": "de", "encoder": ENGLISH_MODELS["encoder"], "kind": "passages", "embed_tokens": 40,
    "query_prompt": "q: ", "document_prompt": "d: ", "analysis": "whitespace", "text_style": "reference",
    "bm25_k1": 0.9, "bm25_b": 0.4, "vector_index": "hnsw", "hnsw_m": 8, "shards": 2, "replicas": 0,
}  # fmt: skip
SAMPLE_TITLES = {
    product.id: product.title.replace(",", "") for product in read_sample(Selection()).products()
}


def attributes(stack, name):
    return {product.id: product.attributes for product in stack.pipeline(name).index.products()}


@pytest.mark.parametrize("old_record", [False, True])
def test_an_ingest_with_no_flags_builds_as_before(cli, stack, stack_with, name, tmp_path, old_record):
    stack_with(**GIVEN).ingest(export(tmp_path, mugs(3)), index=name)
    built = record(stack, name).recipe
    if old_record:
        as_stored_by_0_2(stack, name)
    notices = cli("ingest", export(tmp_path, mugs(4)), "--index", name).stderr
    assert record(stack, name).recipe == built
    assert all(f"{setting}={value}" in notices for setting, value in GIVEN.items())
    stack_with(bm25_k1=1.2).ingest(export(tmp_path, mugs(4)), index=name)
    assert record(stack, name).recipe == built.model_copy(update={"bm25_k1": 1.2})
    assert stack.ingest(export(tmp_path, mugs(4)), index=name).unchanged


@pytest.mark.parametrize("old_record", [False, True])
def test_what_was_chosen_automatically_is_chosen_again(stack, name, tmp_path, monkeypatch, old_record):
    monkeypatch.setattr("esstack.index.building.index_config.EXACT_SEARCH_LIMIT", 3)
    stack.ingest(export(tmp_path, mugs(3)), index=name)
    assert record(stack, name).recipe.vector_index == "flat"
    if old_record:
        as_stored_by_0_2(stack, name)
    stack.ingest(export(tmp_path, mugs(4)), index=name, locale="de")
    recipe = record(stack, name).recipe
    assert (recipe.vector_index, recipe.embedding.model) == ("int8_hnsw", MULTILINGUAL_MODELS["encoder"])
    assert (record(stack, name).given, stack.ingest(export(tmp_path, mugs(4)), index=name).unchanged) == (
        {},
        True,
    )


def test_a_setting_that_changes_nothing_today_is_kept_too(stack, stack_with, name, tmp_path, monkeypatch):
    monkeypatch.setattr("esstack.index.building.index_config.EXACT_SEARCH_LIMIT", 3)
    stack.ingest(export(tmp_path, mugs(3)), index=name)
    assert stack_with(vector_index="flat").ingest(export(tmp_path, mugs(3)), index=name).unchanged
    stack.ingest(export(tmp_path, mugs(4)), index=name)
    assert record(stack, name).recipe.vector_index == "flat"


def test_a_growing_copy_moves_to_approximate_search(stack, stack_with, name, monkeypatch):
    monkeypatch.setattr("esstack.index.building.index_config.EXACT_SEARCH_LIMIT", 3)
    for size in (3, 4):
        stack_with(id_field="sku").copy(live_index(stack, f"{name}-live", mugs(size)), index=name)
    assert record(stack, name).recipe.vector_index == "int8_hnsw"


def test_files_are_read_as_the_first_one_was(stack, stack_with, name, tmp_path):
    def write(rows, encoding="cp1250"):
        (tmp_path / "p.csv").write_bytes(f"id;title;price;added\n{rows}\n".encode(encoding))
        return tmp_path / "p.csv"

    stack_with(decimal=",", dates="dmy", encoding="cp1250").ingest(
        write("a;Łyżka;1.299;01/02/2025"), index=name
    )
    stack.ingest(write("a;Łyżeczka;1.399;03/04/2025"), index=name)
    stack.update(write("b;Nóż;2.500;05/06/2025"), index=name)
    # This file shows that it is written otherwise.
    stack.update(write("c;Ława;1.125;07/08/2025\nd;Stół;9.50;12/25/2025", "utf-8"), index=name)
    assert held(stack, name) == {"a": "Łyżeczka", "b": "Nóż", "c": "Ława", "d": "Stół"}
    assert {id: (values["price"], values["added"]) for id, values in attributes(stack, name).items()} == {
        "a": (1399, "2025-04-03"),
        "b": (2500, "2025-06-05"),
        "c": (1.125, "2025-07-08"),
        "d": (9.5, "2025-12-25"),
    }


def test_the_sheet_and_quoting_are_kept_for_ingests_alone(stack, stack_with, name, tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for sheet, title in sheets.items():
            book.create_sheet(sheet)
            for row in (["id", "title"], ["a", title]):
                book[sheet].append(row)
        book.save(tmp_path / "p.xlsx")
        return tmp_path / "p.xlsx"

    stack_with(sheet="Live", quotes=False).ingest(workbook(Draft="Old mug", Live="Mug"), index=name)
    stack.ingest(workbook(Draft="Old mug", Live="Jug"), index=name)
    assert held(stack, name) == {"a": "Jug"}
    stack.ingest(export(tmp_path, {"a": '"Best" jug'}), index=name)
    assert held(stack, name) == {"a": '"Best" jug'}
    stack.update(workbook(Changes="Pot"), index=name)
    stack.update(export(tmp_path, {"b": '"Pan, large"'}), index=name)
    assert held(stack, name) == {"a": "Pot", "b": "Pan, large"}


def test_a_role_outlives_an_export_that_lacks_its_column(stack, name, tmp_path):
    whole, short = tmp_path / "whole.csv", export(tmp_path, {"a": "Mug"})
    whole.write_text("id,title,Firma\na,Mug,Acme\n")
    stack.ingest(whole, index=name, columns={"brand": "Firma"})
    stack.ingest(short, index=name)
    stack.ingest(whole, index=name)
    assert [product.brand for product in stack.pipeline(name).index.products()] == ["Acme"]


def test_a_copy_remembers_its_fields(cli, stack, name):
    source = live_index(stack, f"{name}-live", mugs(4))
    cli("copy", source, "--index", name, "--id-field", "sku", "--text-fields", "label", "--set", "bm25_b=0.5")
    built = build_names(stack, name)
    live_index(stack, source, mugs(5))
    assert "id_field=sku; text_fields=label" in cli("copy", source, "--index", name).stderr
    assert (held(stack, name), build_names(stack, name)) == (mugs(5), built)


def test_a_copy_whose_record_lacks_its_fields_asks_for_them_once(cli, stack, name):
    copy = "copy", live_index(stack, f"{name}-live", mugs(4)), "--index", name
    cli(*copy, "--id-field", "sku", "--text-fields", "label")
    as_stored_by_0_2(stack, name)
    assert "its ids are the same" in cli(*copy, status=1).stderr
    assert "--text-fields" in cli(*copy, "--id-field", "sku", status=2).stderr
    cli(*copy, "--id-field", "sku", "--text-fields", "label")
    assert (cli.json(*copy)["unchanged"], held(stack, name)) == (4, mugs(4))


def test_stored_judgments_outlive_plain_loads_and_rollbacks(stack, stack_with, name, tmp_path):
    stack.ingest("sample", index=name)
    stored = stack.judgments(name)
    assert stack.ingest(export(tmp_path, SAMPLE_TITLES), index=name).queries == len(stored.queries)
    assert stack.judgments(name) == stored
    assert stack.ingest(export(tmp_path, SAMPLE_TITLES), index=name).unchanged
    source = live_index(stack, f"{name}-live", SAMPLE_TITLES)
    stack_with(id_field="sku", text_fields="label").copy(source, index=name)
    assert stack.judgments(name) == stored
    stack.rollback(name)
    assert stack.judgments(name) == stored


def test_kept_judgments_follow_a_change_of_locale(stack, stack_with, name, tmp_path):
    stack.ingest("sample", index=name, sample=2)
    stack_with(**ENGLISH_MODELS).ingest(export(tmp_path, SAMPLE_TITLES), index=name, locale="de")
    assert stack_with(reranker="none").evaluate(index=name)["bm25"].metrics["ndcg@10"] > 0


def test_a_copy_takes_its_sources_new_judgments(stack, name):
    for sample in (2, 3):
        stack.ingest("sample", index=f"{name}-source", sample=sample)
        stack.copy(f"{name}-source", index=name)
    assert len(stack.judgments(name).queries) == 3


def test_judgments_that_were_deleted_are_given_up_only_by_force(stack, name, tmp_path):
    build = stack.ingest("sample", index=name).build
    stack.client.indices.delete(index=f"{build}-queries")
    with pytest.raises(ServerError, match="--force"):
        stack.ingest(export(tmp_path, SAMPLE_TITLES), index=name)
    assert stack.ingest(export(tmp_path, SAMPLE_TITLES), index=name, force=True).queries == 0


def test_the_hash_of_stored_judgments_is_the_one_that_0_2_wrote(stack, demo):
    assert record(stack, demo).judgments_hash == "eec70d7d0fe03291"
