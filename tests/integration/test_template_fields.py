"""A template and judgments, held against the mapping of an index that esstack did not build."""

import json

import pytest

from esstack.core.errors import DataError, UsageError
from esstack.core.settings import Settings
from esstack.index.opening import open_index

MAPPINGS = {
    "runtime": {"shout": {"type": "keyword"}},
    "properties": {
        "article": {"type": "integer"},
        "product_name": {"type": "text", "copy_to": "everything"},
        "long_text": {"type": "text", "copy_to": "everything", "fields": {"plain": {"type": "text"}}},
        "everything": {"type": "text"},
        "status": {"type": "text"},
        "blurb": {"type": "alias", "path": "long_text"},
        "specs": {"type": "flattened"},
    },
}


@pytest.fixture(scope="module")
def theirs(stack):
    stack.client.indices.create(index="templated", mappings=MAPPINGS)
    document = {"article": 17, "product_name": "Mug", "long_text": "Of clay", "status": "live"}
    stack.client.index(index="templated", id="doc-1", document=document, refresh=True)
    yield "templated"
    stack.client.indices.delete(index="templated")


@pytest.fixture
def opened(stack, theirs, tmp_path):
    def opened(*fields, only="status", setting="template"):
        query = {"multi_match": {"query": "{{query}}", "fields": fields}}
        (tmp_path / "q.json").write_text(
            json.dumps({"bool": {"must": query, "filter": [{"match": {only: "live"}}]}})
        )
        return open_index(stack.client, theirs, Settings(**{setting: tmp_path / "q.json"}))

    return opened


@pytest.mark.parametrize("setting", ["template", "baseline"])
def test_a_field_that_the_mapping_lacks_is_refused(opened, setting):
    with pytest.raises(UsageError, match=r"searches 'prodname'.*closest fields are: product_name"):
        opened("prodname^3", "long_text", setting=setting)
    with pytest.raises(UsageError, match="searches 'state'"):
        opened("long_text", only="state", setting=setting)


def test_other_kinds_of_field_pass_and_an_unlisted_subfield_is_named(opened):
    assert opened("no_*", "shout", "specs.size", "long_text.plain", "_id", "{{field}}").doubtful == []
    assert "'long_text.stem' is not in the mapping" in opened("long_text.stem").describe()


@pytest.mark.parametrize("field", ["long_text^{{boost}}", "long_text.plain", "long_*", "blurb", "everything"])
def test_the_text_that_the_template_searches_is_read(opened, field):
    (product,) = opened(field).products()
    assert (product.title, product.description) == ("Mug", "Of clay")


@pytest.mark.parametrize(
    ("id", "id_field", "fix"),
    [
        ("17", "_id", "--id-field article$"),
        ("doc-1", "article", "--id-field _id$"),
        ("x", "_id", "Check the id"),
    ],
)
def test_the_field_that_holds_the_judged_ids_is_named(stack_with, theirs, tmp_path, id, id_field, fix):
    (tmp_path / "labels.csv").write_text(f"query,id,grade\nmug,{id},1\n")
    with pytest.raises(DataError, match=fix):
        stack_with(id_field=id_field).evaluate(index=theirs, judgments=tmp_path / "labels.csv")
