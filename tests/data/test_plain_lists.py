"""Lists of ids and of synonyms, as an editor or a spreadsheet saves them."""

import pytest

from esstack.core.errors import DataError
from esstack.core.field_names import PRODUCT_ROLES
from esstack.data.id_files import read_ids
from esstack.data.synonym_files import read_synonyms
from esstack.data.tables.table import Dialect


def ids(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_ids(path, PRODUCT_ROLES, Dialect(), None)


@pytest.mark.parametrize(
    "content",
    [
        "007\n\nA-1",
        '"007"\r\n"A-1"\r\n',
        "007,\nA-1,\n",
        "sep=;\n007;;\nA-1;;\n",
        "'007\nA-1\0\n",
        "sku,\n007,\nA-1,\n",
        "Remarks,sku\ngone,007\nsold,A-1\n",
    ],
)
def test_every_form_gives_the_same_ids(tmp_path, content):
    assert ids(tmp_path / "a.csv", content) == ["007", "A-1"]


def test_a_line_of_a_text_file_is_one_id(tmp_path):
    assert ids(tmp_path / "a.txt", 'a,b\n12"\nc;d|e\n') == ["a,b", '12"', "c;d|e"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "007,Mug\nA-1,Jug\n", "line 1 has several cells"),
        ("a.txt", "007\tMug\n", "line 1 has several cells"),
        ("a.txt", "007\nA-1\n".encode("utf-16-le"), "--encoding"),
    ],
)
def test_a_list_that_does_not_tell_its_ids_is_refused(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=cause):
        ids(tmp_path / name, content)


@pytest.mark.parametrize(
    "content",
    [
        '"tv","television"\n"12""","=>","12 inch"\n',
        '"tv, television"\n"12"" => 12 inch"\n',
        'tv;television;\n12" => 12 inch;;\n',
        'tv\ttelevision\n12"\t=>\t12 inch\n',
        '# Ours, for now\ntv, television\n12" => 12 inch',
    ],
)
def test_synonyms_from_a_spreadsheet(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert read_synonyms(tmp_path / "a.csv", Dialect()) == {
        ("tv",): ["tv", "television"],
        ("television",): ["tv", "television"],
        ("12",): ["12 inch"],
    }
