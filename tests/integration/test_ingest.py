import os
import subprocess
import sys
import threading

import pytest

from esstack.core import Product
from esstack.core.errors import DataError, ServerError, UsageError
from esstack.core.settings.defaults import ENGLISH_MODELS
from esstack.data.catalogue import Catalogue
from tests.support.catalogues import (
    build_names,
    example,
    held,
    ids,
    listing,
    load,
    load_catalogue,
    write_esci,
)
from tests.support.distributions import SERVERLESS_SHARDS, language_analyzers, serverless
from tests.support.proxy import Response

OLD = {"a": "Red mug", "b": "Blue kettle"}
NEW = {"a": "Red mug", "c": "Green teapot", "d": "Steel whisk"}


def test_a_new_build_replaces_the_old_and_embeds_only_what_is_new(stack, name):
    first = load(stack, name, {"a": f"Mug {name}"})
    again = load(stack, name, {"a": f"Mug {name}"})
    assert (again.unchanged, again.build) == (True, first.build)
    second = load(stack, name, {"a": f"Mug {name}", "b": f"Jug {name}"})
    assert (first.embedded, second.embedded, second.unchanged) == (1, 1, False)
    third = load(stack, name, {"a": f"Cup {name}", "b": f"Jug {name}"})
    assert held(stack, name) == {"a": f"Cup {name}", "b": f"Jug {name}"}
    assert build_names(stack, name) == [second.build, third.build]


def test_a_rejected_document_is_named_and_the_old_index_keeps_serving(stack, name):
    """elasticsearch 107780"""
    old = load(stack, name, OLD)
    products = [
        Product(id, "Mug", locale="us", attributes={"price": p})
        for id, p in (("x", 1), ("y", "dear"), ("z", 2))
    ]
    with pytest.raises(
        DataError, match=r"(?s)Of 3 products, 2 were indexed and 1 rejected.*y: .*attributes.price"
    ):
        load(stack, name, products, attributes={"price": "number"})
    assert (held(stack, name), build_names(stack, name)) == (OLD, [old.build])


def test_a_repeated_id_is_named(stack, name):
    with pytest.raises(DataError, match="repeated, such as: a"):
        load(stack, name, [Product("a", "Mug", locale="us"), Product("a", "Jug", locale="us")])
    assert build_names(stack, name) == []


def test_a_write_that_was_acknowledged_but_lost_fails_the_count(stack, proxied, proxy, name):
    load(stack, name, OLD)
    fake = Response(200, {"items": [{"index": {"status": 201}}] * 3})
    proxy.intercept = lambda request, forward: fake if request.path.endswith("_bulk") else forward(request)
    with pytest.raises(ServerError, match="3 products were read but the new index holds 0"):
        load(proxied, name, NEW)
    assert held(stack, name) == OLD


def test_a_source_that_fails_midway_leaves_the_old_index(stack, name):
    old = load(stack, name, OLD)

    def products():
        yield Product("c", "Teapot", locale="us")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_catalogue(stack, name, Catalogue("test", products, 2, ("us",)))
    assert (held(stack, name), build_names(stack, name)) == (OLD, [old.build])


@pytest.mark.parametrize("moment", ["_bulk", "_aliases"])
def test_kill_9_leaves_the_old_index_and_nothing_that_the_next_run_trips_on(
    stack, proxy, cluster_environment, name, moment
):
    old = load(stack, name, OLD)
    reached = threading.Event()

    def kill_there(request, forward):
        if not request.path.endswith(moment):
            return forward(request)
        process.kill()
        reached.set()
        return Response(500, {})

    proxy.intercept = kill_there
    environment = os.environ | cluster_environment | {"ESSTACK_URL": proxy.url}
    process = subprocess.Popen(
        [sys.executable, "-m", "esstack", "ingest", "sample", "--index", name, "--allow-shrink"],
        env=environment,
    )
    assert process.wait(120) == -9
    assert reached.wait(5)
    assert (held(stack, name), len(build_names(stack, name))) == (OLD, 2)
    new = load(stack, name, NEW)
    assert (held(stack, name), build_names(stack, name)) == (NEW, [old.build, new.build])


@pytest.mark.parametrize("behind_an_alias", [False, True])
def test_an_index_that_esstack_did_not_make_is_never_touched(stack, name, behind_an_alias):
    index = f"{name}-real" if behind_an_alias else name
    stack.client.indices.create(index=index, aliases={name: {}} if behind_an_alias else {})
    stack.client.index(index=index, id="1", document={"mine": True}, refresh=True)
    with pytest.raises(ServerError, match="esstack did not make it"):
        load(stack, name, OLD)
    assert stack.client.get(index=name, id="1")["_source"] == {"mine": True}
    stack.client.indices.delete(index=index)


@pytest.mark.parametrize("bad", ["Shop", "*", "a,b", "_all", "../x", ""])
def test_a_name_is_never_a_pattern(stack, bad):
    with pytest.raises(UsageError, match="cannot name an index"):
        stack.ingest("sample", index=bad)


def test_one_id_in_three_locales_is_three_products(stack, stack_with, name, tmp_path):
    titles = {"us": "Running shoes", "es": "Zapatillas rojas", "jp": "ランニングシューズ"}
    queries = {"us": "run shoe", "es": "zapatilla roja", "jp": "シューズ"}
    source = write_esci(
        tmp_path,
        [example(n, text, "A", locale=locale) for n, (locale, text) in enumerate(queries.items())],
        [
            listing(id, title if id == "A" else "USB", locale)
            for locale, title in titles.items()
            for id in "AB"
        ],
    )
    assert stack.ingest(source, index=name, locale="all").products == 6
    assert "multilingual" in stack.pipeline(name).index.recipe.embedding.model
    for locale, text in queries.items():
        assert [hit.title for hit in stack.search(text, index=name, locale=locale, stage="bm25")] == [
            titles[locale]
        ]
    results = stack.evaluate(index=name)
    assert results["dense"].run == dict.fromkeys("012", ("A", "B"))
    assert results["cross_encoder"].metrics["ndcg@10"] == 1


def test_the_servers_own_analyzer_is_used_only_if_asked_for(stack_with, proxied, proxy, name):
    proxy.intercept = language_analyzers
    load(proxied, name, {"a": "Running Shoes", "b": "Mug"})
    assert proxied.pipeline(name).index.recipe.analysis == "python"
    load(stack_with(url=proxy.url, analysis="server"), name, {"a": "Running Shoes", "b": "Mug"})
    assert ids(proxied.search("RUNNING", index=name, stage="bm25")) == ["a"]
    assert proxied.pipeline(name).index.recipe.analysis == "server"
    assert b'"terms":{"en":{"title":"Running Shoes"}}' in b"".join(request.body for request in proxy.requests)


def test_the_servers_stop_words_hide_no_product(stack_with, proxy, name, tmp_path):
    proxy.intercept = language_analyzers
    (tmp_path / "p.csv").write_text("id,title\na,Sobre acolchado\nb,Caja de madera\nc,Taza\n")
    spanish = stack_with(url=proxy.url, locale="es", analysis="server", **ENGLISH_MODELS)
    spanish.ingest(tmp_path / "p.csv", index=name)
    assert spanish.pipeline(name).index.recipe.analysis == "server"
    assert ids(spanish.search("sobre", index=name, stage="bm25")) == ["a"]
    assert ids(spanish.search("taza de", index=name, stage="bm25")) == ["c"]


def test_a_serverless_project_gets_no_shard_settings(proxied, proxy, name):
    proxy.intercept = serverless
    load(proxied, name, OLD)
    assert ids(proxied.search("mug", index=name, stage="bm25")) == ["a"]


@pytest.mark.parametrize("asked", [{}, {"shards": 2}])
def test_the_record_holds_the_shards_that_a_serverless_project_chose(
    stack_with, proxy, name, tmp_path, asked
):
    proxy.intercept = serverless
    (tmp_path / "p.csv").write_text("id,title\na,Red mug\n")
    project = stack_with(url=proxy.url, **asked)
    project.ingest(tmp_path / "p.csv", index=name)
    assert project.pipeline(name).index.recipe.shards == SERVERLESS_SHARDS
    assert project.ingest(tmp_path / "p.csv", index=name).unchanged


def test_tuning_bm25_on_a_serverless_project_is_refused_before_the_work(stack, proxied, proxy, demo):
    proxy.intercept = serverless
    with pytest.raises(UsageError, match=r"Serverless does not allow.*without --bm25"):
        proxied.tune(index=demo, bm25=True)
    assert not [request for request in proxy.requests if request.path.endswith("_bulk")]
    assert not stack.client.indices.get(index="esstack-.scratch-*")


def test_a_ray_client_address_is_refused_and_leaves_no_build(stack, stack_with, name):
    with pytest.raises(UsageError, match="--ray auto"):
        load(stack_with(ray="ray://"), name, OLD)
    assert build_names(stack, name) == []


def test_shards_do_not_change_bm25(stack, stack_with, demo, name):
    stack_with(shards=3, replicas=0).ingest("sample", index=name)
    (settings,) = stack.client.indices.get_settings(index=name).values()
    assert settings["settings"]["index"]["number_of_shards"] == "3"
    one, three = (
        ids(stack.search("steel water bottle", index=index, stage="bm25")) for index in (demo, name)
    )
    assert one == three
