import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.index.words.compounds import compound_parts
from esstack.index.words.subjects import subject_of
from esstack.index.words.word_forms import word_forms


def finds(query, text, language="en"):
    forms = word_forms(language)
    terms, joined = set(forms.of_product(text).split()), set(forms.joined_pairs(text).split())
    return all(
        terms.issuperset(word.terms) or terms.intersection(word.joined) or joined.issuperset(word.terms)
        for word in forms.of_query(query)
    )


@pytest.mark.parametrize(
    "spellings",
    [
        ["128GB", "128 gb", "128-GB", "128 gigabytes"],
        ["6'", "6ft", "6 feet", "6-foot", "6.0 ft"],
        ['55"', "55 inch", "55in", "55-Inch", "55”"],
        ["10,000 mAh", "10000mah"],
        ["8x10", "8 x 10", '8" x 10"', "8 by 10"],
        ["Red Bull", "redbull", "Red-Bull"],
        ["Pokémon", "pokemon"],
    ],
)
def test_each_spelling_finds_the_others(spellings):
    assert [(a, b) for a in spellings for b in spellings if not finds(a, f"Big {b} thing")] == []


@pytest.mark.parametrize(
    ("query", "text"),
    [("6ft", "1.6' cable"), ("128gb", "128 MB"), ("8x10", "8x12"), ("charger red", "Charger")],
)
def test_other_things_stay_apart(query, text):
    assert not finds(query, text)


@pytest.mark.parametrize(
    ("language", "query", "text"),
    [
        ("de", "1,5 l", "Flasche 1,50 Liter"),
        ("de", "groesse", "Größe"),
        ("nl", "helm", "Fietshelm"),
        ("sv", "hjalm", "Cykelhjälm"),
        ("da", "roed", "Rød stol"),
        ("nb", "jakke", "Vinterjakke"),
        ("fr", "oeuf", "Œuf"),
        ("es", "bebe", "Ropa de bebé"),
    ],
)
def test_other_languages(language, query, text):
    assert finds(query, text, language)


def test_a_word_that_only_looks_like_a_compound_stays_whole():
    assert compound_parts("tomaten", "de") == compound_parts("carpet", "en") == []


@pytest.mark.parametrize(
    ("text", "language", "subject"),
    [
        ("black office chair with arms", "en", "chair"),
        ("case for phones", "en", "case"),
        ("funda de móvil", "es", "funda"),
    ],
)
def test_the_subject_is_the_head_noun(text, language, subject):
    assert subject_of(text, language).text == subject


@given(st.text("abé 12.,-x'\"gm水", max_size=30), st.sampled_from(["en", "de", "sv", "ja"]))
def test_a_text_finds_itself(text, language):
    assert finds(text, text, language)
