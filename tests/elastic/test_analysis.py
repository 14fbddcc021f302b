import pytest

from esstack.index.words.analysis import python_analyzer


@pytest.mark.parametrize(
    ("language", "written", "asked"),
    [
        ("en", "The Women’s Running Shoes™", "women run shoe"),
        ("es", "Cámaras de fotos", "camara foto"),
        ("de", "Große Häuser", "grosses haus"),
        ("fr", "l'été", "ete"),
        ("ru", "куртки", "куртка"),
        ("ja", "ＵＳＢ ﾏｳｽ", "usb マウス"),
    ],
)
def test_forms_of_a_word_meet(language, written, asked):
    analyze = python_analyzer(language)
    assert analyze(written) == analyze(asked) != ""


def test_japanese_is_cut_into_pairs():
    assert python_analyzer("ja")("水筒500ml 静音マウス") == "水筒 500ml 静音 音マ マウ ウス"


def test_a_language_with_no_stemmer_is_not_taken_for_english():
    assert python_analyzer("pl")("To Buses 2.5") == "to buses 2.5"
