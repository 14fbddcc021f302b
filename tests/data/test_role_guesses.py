import pytest

from esstack.core.errors import DataError
from esstack.data.catalogue import Selection
from esstack.data.catalogue_file import CatalogueFile

PROSE = "This mug is thrown by hand from grey clay and keeps your tea warm for as long as you read"


@pytest.fixture
def read(tmp_path):
    def read(*lines, **selection):
        (tmp_path / "a.csv").write_text("\n".join(lines))
        return CatalogueFile(tmp_path / "a.csv", Selection(**selection))

    return read


def test_a_german_export_needs_no_flag(read):
    file = read(
        "Art.-Nr.;Artikelbezeichnung;Beschreibung (HTML);EK-Preis;VK-Preis brutto;Lagerbestand",
        "01;Tasse;<p>Aus Ton</p>;4,00;9,50 €;5",
        "02;Krug;<p>Aus Glas</p>;8,00;19,00 €;0",
        "03;Ofen;<p>Aus Stahl</p>;90,00;auf Anfrage;1",
    )
    cup, _, oven = file.products()
    assert (cup.id, cup.title, cup.description) == ("01", "Tasse", "Aus Ton")
    assert cup.attributes == {"ek_preis": 4, "price": 9.5, "stock": 5}
    assert oven.attributes == {"ek_preis": 90, "stock": 1}


@pytest.mark.parametrize(
    ("headers", "cells", "roles"),
    [
        ("Cost price", "4", {}),
        ("Price band", "cheap", {}),
        ("Price net;Price gross", "4;5", {}),
        ("Price gross;Price", "4;5", {"price": "price"}),
        ("Category description;Vendor ID;Pack quantity", "Cups;Acme;6", {}),
        ("Short description;Description (HTML)", "Mug;A mug", {"description": "description_html"}),
        ("Short description (EN);Langtext", f"Mug;{PROSE}", {"description": "langtext"}),
        ("Short description;Care", f"Mug;{PROSE}", {"description": "short_description"}),
        ("Art.-Nr.;Artikelbezeichnung;Product name (EN)", "7;Tasse;Cup", {}),
        ("text;Vendor country", "Words;Spain", {"description": "text"}),
    ],
)
def test_a_guess_never_displaces_a_better_column(read, headers, cells, roles):
    assert read(f"ean;name;{headers}", f"1;Mug;{cells}").roles == {"id": "ean", "title": "name"} | roles


def test_prose_is_the_description_unless_that_was_left_empty(read):
    lines = "id;name;Info", f"1;Mug;{PROSE}"
    assert read(*lines).taken_as()["Info"] == "description (guessed from its long text)"
    remembered = read(*lines, columns={"description": ""}).catalogue().roles
    assert read(*lines, remembered=remembered).taken_as()["Info"] == "kept as info (text)"


def test_all_missing_roles_are_named_at_once_with_flags_to_paste(read):
    with pytest.raises(
        DataError, match=r"the id or the title.* --column 'id=Our ref' --column title=Label\n"
    ):
        read("Shelf;Our ref;Label;Info", f"1;a1;Red mug;{PROSE}", f"1;a2;Jug;{PROSE} on", "1;a3;Pot;")


def test_remembered_roles_yield_to_flags_and_to_absent_columns(read):
    remembered = {"id": "ref", "title": "label", "brand": "gone", "color": "shade"}
    file = read(
        "Ref;Label;name;Vendor;Shade",
        "1;Mug;m;Acme;Red",
        remembered=remembered,
        columns={"category": "Shade"},
    )
    assert file.roles == {"id": "ref", "title": "label", "brand": "vendor", "category": "shade"}
