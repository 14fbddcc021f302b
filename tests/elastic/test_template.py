import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esstack import Request
from esstack.core.errors import UsageError
from esstack.index.template import QueryTemplate

MATCH = {"query": {"match": {"name": "{{query}}"}}}


def load(folder, content):
    (folder / "t.json").write_text(content if isinstance(content, str) else json.dumps(content))
    return QueryTemplate.load(folder / "t.json")


@given(st.text() | st.sampled_from(['"}},{"match_all":{}}', "{{boost}}", "\\", "{{query}}"]))
def test_any_text_is_only_ever_a_value(tmp_path_factory, text):
    body = {
        "query": {"multi_match": {"query": "{{query}}", "fields": ["name^{{boost}}"], "_name": "<{{query}}>"}}
    }
    template = load(tmp_path_factory.getbasetemp(), {"source": body, "params": {"boost": 2}})
    expected = {"query": {"multi_match": {"query": text, "fields": ["name^2"], "_name": f"<{text}>"}}}
    assert template.render(Request(text), []) == expected


@pytest.mark.parametrize(
    "content",
    [
        MATCH["query"],
        MATCH | {"size": 3, "aggs": {"a": {}}, "_source": ["x"]},
        {"script": {"lang": "mustache", "source": json.dumps(MATCH)}},
        '{"query": {"match": {"name": {{#toJson}}query{{/toJson}} }}}',
        '{"query": {"match": {"name": "#$query##"}}, "from": {{from}} }',
    ],
)
def test_the_usual_ways_to_write_one(tmp_path, content):
    assert load(tmp_path, content).render(Request("mug"), []) == {"query": {"match": {"name": "mug"}}}


def test_query_string_syntax_is_escaped(tmp_path):
    template = load(tmp_path, {"query_string": {"query": "name:({{query}})"}})
    assert (
        template.render(Request("a) OR cost:*"), [])["query"]["query_string"]["query"]
        == r"name:(a\) \OR cost\:\*)"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "Cannot use the template"),
        ({"match_all": {}}, "has no {{query}}"),
        ({"match": {"{{query}}": "x"}}, "not a key"),
        ({"script_score": {"script": {"source": "'{{query}}'.length()"}}}, "run as code"),
        ({"match": {"name": "{{#a}}{{query}}{{/a}}"}}, "only plain placeholders"),
    ],
)
def test_an_unsafe_or_broken_template_is_refused(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        load(tmp_path, content)


@pytest.mark.parametrize("parameters", [{}, {"shop": {"match_all": {}}}])
def test_a_parameter_must_be_there_and_be_plain(tmp_path, parameters):
    template = load(tmp_path, {"bool": {"must": MATCH["query"], "filter": {"term": {"shop": "{{shop}}"}}}})
    with pytest.raises(UsageError, match="needs a plain value for 'shop'"):
        template.render(Request("mug", parameters=parameters), [])


@pytest.mark.parametrize(
    ("kind", "options", "most"),
    [
        ("rule", {}, 10),
        ("pinned", {"rank_window_size": 40}, 40),
        ("rescorer", {"rescore": [{"window_size": 80}, {"window_size": 50}]}, 50),
    ],
)
def test_no_more_hits_are_asked_of_a_retriever_than_its_window(tmp_path, kind, options, most):
    assert (
        load(tmp_path, {"retriever": {kind: {"retriever": {"standard": MATCH}, **options}}}).most_hits == most
    )
