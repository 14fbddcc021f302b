import pytest

from esstack import Request
from esstack.core.annotations import Synonym
from esstack.core.errors import DataError
from esstack.data.synonym_files import read_synonyms
from esstack.data.tables.table import Dialect
from esstack.ranking.understanding.synonyms import Synonyms

RULES = "# Ours\n\nTV, télé, television # screens\nflat screen tv => panel\nss => stainless steel, inox\na\\,b => c\n"


def rewriter(tmp_path, text=RULES, encoding="utf-8"):
    (tmp_path / "synonyms.txt").write_bytes(text.encode(encoding))
    return Synonyms(read_synonyms(tmp_path / "synonyms.txt", Dialect()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("query", "wordings"),
    [
        ("tv stand", ["tv stand", "télé stand", "television stand"]),
        ("Flat-Screen TV mount", ["panel mount"]),
        ("SS mug", ["stainless steel mug", "inox mug"]),
        ("a,b", ["c"]),
        ("glass tvs", ["glass tvs"]),
    ],
)
def test_solr_rules(tmp_path, encoding, query, wordings):
    request = rewriter(tmp_path, RULES.replace("\n", "\r\n"), encoding).understand(Request(query))
    assert [request.text, *request.find_all(Synonym)] == wordings


@pytest.mark.parametrize("line", ["a => b => c", "=> b", "a =>", "tv;television", "tv\ttelevision"])
def test_a_broken_rule_is_named(tmp_path, line):
    with pytest.raises(DataError, match="line 2"):
        rewriter(tmp_path, f"a, b\n{line}\n")


def test_many_synonyms_in_one_query_stay_few_wordings(tmp_path):
    assert len(rewriter(tmp_path).understand(Request("tv " * 40)).find_all(Synonym)) == 7
