import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack.data.catalogue import Selection
from esstack.data.cleaning import clean
from esstack.data.esci import read_esci


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (None, ""),
        ("<p>Soft</p><p>warm<BR/>dry</p>", "Soft warm dry"),
        ("<b>W</b>ool &amp; silk&nbsp;mix", "Wool & silk mix"),
        ("Mug<style>p {color: red}</style><script>alert(1)</script><!-- x -->", "Mug"),
        ('<a href="x">Lid</a> fits <5 cm, <Pack of 2>', "Lid fits <5 cm, <Pack of 2>"),
        ("<b>AT&T</b> black&notebook", "AT&T black&notebook"),
        ("size S<M and a<b", "size S<M and a<b"),
        ("<script>alert(1)</script>", "<script>alert(1)</script>"),
        ("<br><br>", ""),
    ],
)
def test_markup_goes_and_text_stays(raw, text):
    assert clean(raw) == text


@given(st.lists(st.text("abcé日1<>%", min_size=1).map(lambda word: word.replace("<", "<0")), min_size=1))
def test_words_survive_being_put_in_a_list(words):
    assert clean("".join(f"<li>{word}</li>" for word in words)) == " ".join(words)


def test_real_listings_lose_their_tags(shared_data):
    products = list(read_esci(shared_data / "esci_pairs", Selection(("all",))).products())
    assert len(products) == 2667
    assert not [
        p.id for p in products if any(tag in p.text().lower() for tag in ("<br>", "<p>", "</b>", "<li>"))
    ]
