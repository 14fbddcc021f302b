"""Options in other people's mappings under which the server refuses some requests, or scores differently."""

import json

import pytest

from esstack import Request
from esstack.core.annotations import ExactMatch, PreferredValue
from esstack.core.errors import UsageError
from esstack.core.settings import Settings
from esstack.index.opening import open_index
from esstack.index.requests import MAX_CLAUSES, knn_search
from esstack.ranking.learned.index_features import index_features
from esstack.ranking.understanding.codes import Codes
from esstack.ranking.understanding.names import Names
from tests.support.catalogues import ids

SIMILARITIES = ("cosine", "dot_product", "l2_norm", "max_inner_product")
PROPERTIES = {
    "number": {"type": "integer"},
    "title": {"type": "text", "index_options": "freqs"},
    "description": {"type": "text", "index": False},
    "brand": {"type": "keyword", "doc_values": False},
    "category": {"type": "keyword"},
    "sku": {"type": "keyword", "index": False, "doc_values": False},
    "item_number": {"type": "integer"},
    "ean": {"type": "long"},
    "price": {"type": "float", "doc_values": False},
    **{
        name: {"type": "dense_vector", "dims": 2, "similarity": name, "index_options": {"type": "flat"}}
        for name in SIMILARITIES
    },
}
HEADPHONES = {
    "number": 7,
    "title": "Headphones wh1000",
    "description": "Folds flat",
    "brand": "Acme",
    "category": "Audio",
    "sku": "H-1",
    "item_number": 12,
    "ean": 4006381333931,
    "price": 20,
    **dict.fromkeys(SIMILARITIES, (0.6, 0.8)),
}


@pytest.fixture(scope="module")
def frugal(stack):
    stack.client.indices.create(index="frugal", mappings={"properties": PROPERTIES})
    stack.client.index(index="frugal", document=HEADPHONES, refresh=True)
    yield lambda **settings: open_index(stack.client, "frugal", Settings(id_field="number", **settings))
    stack.client.indices.delete(index="frugal")


def test_text_that_is_only_stored_is_read_but_not_searched(frugal, stack_with):
    (hit,) = stack_with(id_field="number").search("headphones", index="frugal", stage="bm25")
    assert (hit.id, hit.product.description) == ("7", "Folds flat")
    with pytest.raises(UsageError, match="nothing to search"):
        frugal(text_fields="description").lexical_weights({}, [])


@pytest.mark.parametrize(
    ("text", "first"), [("4006381333931", ("7",)), ("WH-1000", ("7",)), ("9400111899223100012345", ())]
)
def test_codes_are_looked_up_within_what_each_field_takes(frugal, text, first):
    assert tuple(Codes(frugal()).understand(Request(text)).find_all(ExactMatch)) == first


def test_fields_without_doc_values_are_not_asked_for_them(frugal):
    assert Names(frugal()).understand(Request("acme audio")).annotations == (
        PreferredValue("category", "Audio"),
    )
    features = index_features(frugal(), Request("headphones"), ["7"])
    assert {name for name in features if name.startswith("number")} == {"number ean", "number item_number"}


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize(("query", "cosine"), [([1, 0], 0.6), ([0, -1], -0.8)])
def test_a_score_is_turned_back_into_its_cosine(frugal, similarity, query, cosine):
    index = frugal(vector_field=similarity, encoder="never-loaded")
    body = knn_search(similarity, query, [], k=1, num_candidates=1, oversample=None)
    (scores,) = index.search([(Request(""), body, 1)])
    assert index.vectors.cosine(scores["7"]) == pytest.approx(cosine, abs=1e-5)


@pytest.mark.parametrize("joint", ["", "-x"])
def test_a_query_without_spaces_stays_within_the_clause_limit(frugal, stack, joint):
    index, text = frugal(), joint.join(chr(0x4E00 + n) for n in range(3000))
    query = index.lexical_query(Request(text), index.lexical_weights({}, []))["multi_match"]
    terms = stack.client.indices.analyze(index="frugal", field="title", text=query["query"])["tokens"]
    assert MAX_CLAUSES / 2 < len(terms) * len(query["fields"]) <= MAX_CLAUSES


def test_a_template_with_a_rescorer_is_asked_for_no_more_than_its_window(frugal, stack_with, tmp_path):
    rescore = {"window_size": 5, "query": {"rescore_query": {"match_all": {}}}}
    matching = {"standard": {"query": {"match": {"title": "{{query}}"}}}}
    body = {"retriever": {"rescorer": {"retriever": matching, "rescore": rescore}}}
    (tmp_path / "query.json").write_text(json.dumps(body))
    theirs = stack_with(template=tmp_path / "query.json", id_field="number")
    assert ids(theirs.search("headphones", index="frugal", stage="baseline")) == ["7"]
