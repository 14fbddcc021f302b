"""The ways in which shoppers type, on a few products that stand among ESCI's titles."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Request
from esstack.data.catalogue import Selection
from esstack.data.esci import read_esci
from esstack.ranking.storefront.highlights import Highlighter
from tests.support.service import found, search, serving

PRODUCTS = {
    "KT-INS114-DRE": ("Linen summer dress", 59),
    "KT-INS114-TOP": ("Linen summer top", 39),
    "MT-1023": ("Torque wrench", 45),
    "MT102425": ("Socket set", 30),
    "sony": ("Sony WH-1000XM5 wireless headphones", 399),
    "bull": ("Red Bull Energy Drink", 2),
    "kat": ("Kit Kat wafer bars", 3),
    "box": ("OtterBox Defender cover", 40),
    "n128": ("Nimbus phone 128GB", 500),
    "n256": ("Nimbus phone 256 GB", 600),
    "d3": ("Vitamin D3 softgels", 9),
    "bank": ("Voltaro power bank, 10,000 mAh", 25),
    "bank5": ("Voltaro power bank, 5,000 mAh", 15),
    "cable6": ("Voltaro 6' braided cable", 12),
    "cable1": ("Voltaro 1.6' braided cable", 8),
    "frame": ("Quillon picture frame 8 x 10 in", 14),
    "frame5": ("Quillon picture frame 5x7 in", 11),
    "mon": ("Pokémon booster pack", 5),
    "bond": ("Dr. No (DVD)", 7),
    "strange": ("Dr. Strangelove (DVD)", 7),
    "chair1": ("Black mesh office chair", 120),
    "chair2": ("Leather office chair, black", 240),
    "heels": ("Black high heels for the office", 19),
}
GERMAN = ["Arbeitshose", "Kinderfahrradhelm", "Winterreifen", "Bergkäse", "Dose für Kekse", "Tisch aus Eiche"]


@pytest.fixture(scope="module")
def shop(stack, shared_data):
    titles = read_esci(shared_data / "esci", Selection()).products()
    rows = [{"id": p.id, "title": p.title, "price": 1000 + len(p.title)} for p in titles]
    rows += [{"id": id, "title": title, "price": price} for id, (title, price) in PRODUCTS.items()]
    yield stack.ingest(rows, index="words").index
    stack.drop("words")


@pytest.fixture(scope="module")
def client(stack_with, shop, tmp_path_factory):
    with serving(stack_with(deadline_ms=60_000), shop, tmp_path_factory.mktemp("words")) as client:
        yield client


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("KT-INS114", "KT-INS114-DRE KT-INS114-TOP"),
        ("kt ins114 dre", "KT-INS114-DRE"),
        ("MT102", "MT-1023 MT102425"),
        ("xm5", "sony"),
        ("wh1000xm5", "sony"),
        ("wh 1000 xm5", "sony"),
        ("redbull", "bull"),
        ("redbul", "bull"),
        ("kitkat", "kat"),
        ("kit-kat", "kat"),
        ("otter box", "box"),
        ("nimbus 128 gb", "n128"),
        ("nimbus 256gb", "n256"),
        ("vitamin d", "d3"),
        ("voltaro 10000mah", "bank"),
        ("voltaro 6ft cable", "cable6"),
        ("quillon 8x10", "frame"),
        ("quillon 5 by 7", "frame5"),
        ("pokemon booster", "mon"),
        ("torque wre", "MT-1023"),
        ("dr no dvd", "bond"),
    ],
)
def test_the_product_is_first_and_a_match(stack, shop, client, query, first):
    wanted = set(first.split())
    hits, served = stack.search(query, index=shop)[: len(wanted)], search(client, query)
    assert {hit.id for hit in hits} == set(found(served)[: len(wanted)]) == wanted
    assert all(hit.match for hit in hits) and "negation" not in served["rewrites"]


def test_a_joined_brand_is_not_corrected_to_a_part_of_it(stack, shop):
    hits = stack.search("ecloth", index=shop)
    assert hits.ranking.request.text == "e cloth"
    assert all("e-cloth" in hit.title.lower() for hit in hits)


def test_a_titles_first_words_find_that_very_product(stack, shop):
    assert stack.search("leather office chair black", index=shop)[0].id == "chair2"


def test_a_finished_word_is_not_completed(stack, shop):
    assert stack.search("torque wre ", index=shop).ranking.request.text == "torque wre "


def test_sorting_by_price_shows_only_chairs(client):
    reply = search(client, "black office chair", sort="price", top=100)
    assert found(reply)[:2] == ["chair1", "chair2"]
    assert all("chair" in hit["title"].lower() for hit in reply["hits"])


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("redbull drinks", "<mark>Red</mark> <mark>Bull</mark> Energy <mark>Drink</mark>"),
        ("nimbus 128 gb", "<mark>Nimbus</mark> phone <mark>128GB</mark>"),
        ("xm5", "Sony <mark>WH-1000XM5</mark> wireless headphones"),
        ("pokemon booster", "<mark>Pokémon</mark> <mark>booster</mark> pack"),
    ],
)
def test_highlights_mark_the_form_that_matched(client, query, title):
    assert search(client, query)["hits"][0]["highlights"] == {"title": title}


@given(st.text("ab <>&\"'1-x水", max_size=20), st.text("ab <>&1x水", min_size=1, max_size=8))
def test_a_highlight_is_the_text_itself_and_never_markup(stack, shop, text, query):
    marked = Highlighter(stack.pipeline(shop).index, Request(query)).marked(text)
    assert marked.replace("<mark>", "").replace("</mark>", "") == html.escape(text)
    assert marked.count("<mark>") == marked.count("</mark>")


@pytest.fixture(scope="module")
def german(stack_with):
    stack = stack_with(reranker="none")
    stack.ingest([{"id": title, "title": title} for title in GERMAN], index="woerter", locale="de")
    yield lambda query: [hit.id for hit in stack.search(query, index="woerter") if hit.match]
    stack.drop("woerter")


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("hose", "Arbeitshose"),
        ("helm", "Kinderfahrradhelm"),
        ("fahrrad helm", "Kinderfahrradhelm"),
        ("reifen", "Winterreifen"),
        ("eichentisch", "Tisch aus Eiche"),
    ],
)
def test_a_compound_matches_its_parts(german, query, title):
    assert german(query)[0] == title


def test_an_umlaut_may_be_typed_in_three_ways(german):
    assert german("käse") == german("kaese") == german("kase") == ["Bergkäse"]
