"""`train personal`, on simulated visits to a small shop that sells both kinds of apple."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.core import Product, Request
from esstack.core.errors import DataError, ModelError, UsageError
from esstack.data.click_files import read_clicks
from esstack.data.tables.table import Dialect
from esstack.models.towers import TwoTowerModel
from esstack.ranking.personal import Candidates
from esstack.training.personal.visits import visits_of
from tests.support import shoppers
from tests.support.catalogues import ids, load
from tests.support.service import found, search, serving

TITLES = {
    "phone": [
        "Apple iPhone {}",
        "Apple Watch {}",
        "Galaxy smartphone {}",
        "Pixel smartphone {}",
        "USB charger {}",
    ],
    "food": [
        "Apple cider {}",
        "Apple corer {}",
        "Apple pie recipe book {}",
        "Cake recipe book {}",
        "Baking tin {}",
    ],
    "garden": ["Hose {}", "Steel spade {}", "Lawn seed {}"],
}
KINDS = ("mini", "classic", "large", "deluxe")
PRODUCTS = [
    Product(f"{group}-{number}-{kind}", title.format(kind), locale="us")
    for group, titles in TITLES.items()
    for number, title in enumerate(titles)
    for kind in KINDS
]
CODED = Product("coded", "Apple peeler AP-4471", locale="us")
PHONES, RECIPES = ["phone-2-mini", "phone-3-large"], ["food-3-mini", "food-4-large"]


@pytest.fixture(scope="module")
def plain(stack_with):
    return stack_with(rerank_depth=10)


@pytest.fixture(scope="module")
def shop(plain):
    load(plain, "test-apples", [*PRODUCTS, CODED])
    yield "test-apples"
    plain.drop("test-apples")


def write_visits(folder, count=400, **options):
    # Nobody has clicked a deluxe product yet.
    interests = [
        [(p.id, p.title.split()[0]) for p in PRODUCTS if p.id.startswith(group) and "deluxe" not in p.id]
        for group in TITLES
    ]
    return shoppers.write_visits(folder / "visits.csv", interests, count, 0, **options)


@pytest.fixture(scope="module")
def trained(plain, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("personal")
    return plain.train("personal", index=shop, out=folder, log=write_visits(folder, 1500, stray=0.1))


@pytest.fixture(scope="module")
def personal(stack_with, trained):
    return stack_with(config=trained.config)


def groups(found):
    return {id.partition("-")[0] for id in found}


def test_the_next_click_rises_on_later_visits(trained):
    assert trained.adopted
    assert trained.log_test.interval[0] > 0


def test_the_test_on_the_log_is_a_row_and_a_notebook_shows_the_card(trained):
    assert trained.to_df()[["tested_on", "verdict"]].values.tolist() == [["log", "better"]]
    assert "It is switched on" in trained._repr_html_()


def test_visits_without_a_pattern_switch_nothing_on(plain, shop, tmp_path):
    anything = [[(product.id, product.title.split()[0]) for product in (*PRODUCTS, CODED)]]
    log = shoppers.write_visits(tmp_path / "visits.csv", anything, 400, 0)
    assert not plain.train("personal", index=shop, out=tmp_path, log=log).adopted


@pytest.mark.parametrize(
    ("history", "wanted"), [(PHONES, "phone"), (RECIPES, "food"), (["phone-3-deluxe", "unknown"], "phone")]
)
def test_apple_follows_the_history(personal, shop, history, wanted):
    assert groups(ids(personal.search("apple", index=shop, top=5, history=history))) == {wanted}


@pytest.mark.parametrize("history", [[], ["unknown"]])
@pytest.mark.parametrize("text", ["apple", "something to bake in"])
def test_without_a_history_nothing_changes(plain, personal, shop, text, history):
    before = plain.search(text, index=shop).ranking.steps
    *steps, last = personal.search(text, index=shop, history=history).ranking.steps
    assert [(s.ids, s.scores) for s in steps] == [(s.ids, s.scores) for s in before]
    assert (last.ids, last.scores) == (before[-1].ids, {})


@pytest.mark.parametrize(("text", "top"), [("apple pie recipe", 4), ("AP-4471", 1), ("apple tart", 10)])
def test_history_never_outranks_the_query(plain, personal, shop, text, top):
    pipeline = personal.pipeline(shop)
    stage = pipeline.rerankers[-1]
    insistent = replace(stage, towers=replace(stage.towers, weight=1e6))
    hits = replace(pipeline, rerankers=[*pipeline.rerankers[:-1], insistent]).search(
        Request(text, history=tuple(PHONES)), top=top
    )
    assert set(ids(hits)) == set(ids(plain.search(text, index=shop, top=top)))


def test_history_retrieves_what_the_query_alone_did_not_but_within_the_filters(stack_with, trained, shop):
    shallow = stack_with(personal=trained.model, depth=3, reranker="none")
    alone = ids(shallow.search("apple", index=shop, top=3))
    history, wanted = (RECIPES, "food") if alone[0].startswith("phone") else (PHONES, "phone")
    hits = ids(shallow.search("apple", index=shop, top=3, history=history))
    assert groups(set(hits) - set(alone)) == {wanted}
    narrowed = shallow.search("apple", index=shop, top=3, history=history, filters=["id=coded"])
    assert ids(narrowed) == ["coded"]


def test_a_product_newer_than_the_model_is_placed_by_its_text(trained):
    towers = TwoTowerModel.load(Path(trained.model))
    new = towers.of_product(Product("new", "Foldable smartphone"))
    assert groups(towers.nearest(new, 8)) == {"phone"}
    assert not towers.of_product(Product("new", "Xylophone")).any()


def test_the_command_and_the_service_take_a_history(cli, personal, trained, shop, tmp_path):
    flags = [part for id in RECIPES for part in ("--history", id)]
    printed = found(cli.json("search", "apple", "--index", shop, "--config", trained.config, *flags))
    with serving(personal, shop, tmp_path) as client:
        assert found(search(client, "apple", history=RECIPES)) == printed
        assert groups(found(search(client, "apple", history=PHONES, top=5))) == {"phone"}
        search(client, "apple", 422, history=["a"] * 101)
    with pytest.raises(UsageError, match="at most 100"):
        personal.search("apple", index=shop, history="phone-2-mini")


def test_a_damaged_model_and_too_few_visits_are_explained(plain, stack_with, trained, shop, tmp_path):
    model = shutil.copytree(trained.model, tmp_path / "model")
    (model / "towers.npz").write_bytes((model / "towers.npz").read_bytes()[:200])
    with pytest.raises(ModelError, match="train personal"):
        stack_with(personal=model).search("apple", index=shop)
    with pytest.raises(DataError, match=r"has [1-5] visits"):
        plain.train("personal", index=shop, out=tmp_path / "out", log=write_visits(tmp_path, 5))


def test_a_pause_ends_a_visit(tmp_path):
    rows = [["u", 9000, "c"], ["u", 10, "b"], ["u", 0, "a"], ["v", 5, "x"], ["u", 20, "a"], ["u", 9001, "d"]]
    log = read_clicks(shoppers.write_rows(tmp_path / "v.csv", "user time sku", rows), Dialect(), None, ())
    assert [visit.ids for visit in visits_of(log)] == [["a", "b"], ["c", "d"]]


@given(st.dictionaries(st.integers(0, 11), st.floats(-1, 1)), st.floats(0, 100))
def test_only_the_open_places_change(likeness, weight):
    before, places = list("abcdefghijkl"), sorted(likeness)
    after = Candidates(before, places, [likeness[place] for place in places]).step(weight).ids
    assert sorted(after) == before
    assert all(after[at] == before[at] for at in range(12) if at not in places)


def test_clicks_on_one_page_are_no_history_for_each_other(tmp_path):
    rows = [
        ["v", 1, "tea", "a"],
        ["v", 2, "mug", "b"],
        ["v", 3, "mug", "c"],
        ["w", 4, "mug", "b"],
        ["w", 5, "mug", "c"],
    ]
    rows = [[visitor, shoppers.START + time, *rest] for visitor, time, *rest in rows]
    path = shoppers.write_rows(tmp_path / "visits.csv", "session_id timestamp query product_id", rows)
    assert [visit.history for visit in visits_of(read_clicks(path, Dialect(), None, ()))] == [["a"], []]
