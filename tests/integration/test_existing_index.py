"""An index that esstack did not build."""

import json

import pytest

from esstack.core.errors import ModelError, ServerError, UsageError
from esstack.core.settings.defaults import ENGLISH_MODELS
from tests.support.catalogues import held, ids

ENCODER = ENGLISH_MODELS["encoder"]
QUERY = {"query": {"multi_match": {"query": "{{query}}", "fields": ["label^3", "copy.long"]}}, "size": 24}
FIELDS = {"id_field": "sku", "text_fields": "label,copy.long"}
READ_ONLY = ("_search", "_msearch", "_count", "_pit")


def build(stack, name, products):
    vectors = stack.models.encoder(ENCODER).encode([product.title for product in products])
    properties = {
        "sku": {"type": "text", "fields": {"raw": {"type": "keyword"}}},
        "label": {"type": "text", "analyzer": "stop"},
        "copy": {"properties": {"long": {"type": "text"}}},
        "maker": {"type": "keyword"},
        "price": {"type": "double"},
        "embedding": {"type": "dense_vector", "dims": 384},
        "other": {"type": "dense_vector", "dims": 384},
    }
    stack.client.indices.create(index=f"{name}-v1", aliases={name: {}}, mappings={"properties": properties})
    operations = []
    for product, vector in zip(products, vectors, strict=True):
        document = {
            "sku": product.id,
            "label": product.title,
            "copy": {"long": product.description},
            "maker": product.brand,
        }
        document |= {
            "price": product.attributes["price"],
            "embedding": vector.tolist(),
            "other": vector[::-1].tolist(),
        }
        operations += [{"index": {"_id": f"doc-{product.id}"}}, document]
    assert not stack.client.bulk(index=name, operations=operations, refresh=True)["errors"]
    return name


@pytest.fixture(scope="module")
def products(stack, demo):
    return list(stack.pipeline(demo).index.products())


@pytest.fixture(scope="module")
def live(stack, products):
    yield build(stack, "live", products)
    stack.client.indices.delete(index="live-v1")


@pytest.fixture
def template(tmp_path):
    (tmp_path / "query.json").write_text(json.dumps(QUERY))
    return tmp_path / "query.json"


def test_reranking_the_present_query_only_reads(stack, stack_with, proxy, demo, live, template):
    theirs = stack_with(url=proxy.url, template=template, **FIELDS)
    results = theirs.evaluate(index=live, judgments=stack.judgments(demo), sample=8)
    assert [stage.name for stage in results.stages] == ["baseline", "rescore", "cross_encoder"]
    assert results["cross_encoder"].metrics["ndcg@10"] > results["baseline"].metrics["ndcg@10"]
    assert all(request.method == "GET" or request.path.endswith(READ_ONLY) for request in proxy.requests)
    # One query at a time. A negation takes three look-ups.
    assert {len(r.lines) // 2 for r in proxy.requests if r.path.endswith("_msearch")} <= {1, 3}
    query = results.judgments.queries[0]
    direct = stack.client.search(index=live, **json.loads(json.dumps(QUERY).replace("{{query}}", query.text)))
    assert results["baseline"].run[query.id][:24] == tuple(
        hit["_source"]["sku"] for hit in direct["hits"]["hits"]
    )


def test_the_full_stack_beside_the_present_query_with_a_filter(stack_with, live, template):
    theirs = stack_with(baseline=template, vector_field="embedding", encoder=ENCODER, **FIELDS)
    assert theirs.pipeline(live).stages == [
        "baseline",
        "bm25",
        "dense",
        "hybrid",
        "match",
        "rescore",
        "cross_encoder",
    ]
    for stage in ("baseline", "cross_encoder"):
        hits = theirs.search("steel water bottle", index=live, filters=["price<35"], stage=stage)
        assert any("bottle" in hit.title.lower() for hit in hits)
        assert all(hit.product.attributes["price"] < 35 for hit in hits)


def test_a_template_that_sorts_keeps_its_order(stack_with, live, template):
    template.write_text(json.dumps(QUERY | {"sort": [{"price": "desc"}]}))
    hits = stack_with(template=template, text_fields="label").search("bottle", index=live, stage="baseline")
    prices = [hit.product.attributes["price"] for hit in hits]
    assert prices == sorted(prices, reverse=True)
    assert hits[0].id.startswith("doc-")


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({}, UsageError, "--text-fields. It has: .*label"),
        ({"text_fields": "lable"}, UsageError, "no text field 'lable'. It has: label"),
        (FIELDS | {"id_field": "label"}, UsageError, "analysed text"),
        (FIELDS | {"vector_field": "embedding"}, UsageError, "--encoder"),
        (
            FIELDS | {"vector_field": "other", "encoder": ENCODER},
            ModelError,
            "does not reproduce the vectors in 'other'",
        ),
    ],
)
def test_wrong_fields_are_explained(stack_with, live, settings, error, cause):
    with pytest.raises(error, match=cause):
        stack_with(**settings).search("mug", index=live)


def test_no_command_changes_it(stack, live):
    for change in (stack.drop, stack.rollback, lambda name: stack.delete(["doc-P001"], index=name)):
        with pytest.raises(ServerError, match="esstack did not make it"):
            change(live)
    assert stack.client.count(index=live)["count"] == 300


def test_a_second_copy_brings_over_only_what_changed(stack, stack_with, products, name):
    source, copier = build(stack, f"{name}-source", products[:20]), stack_with(**FIELDS)
    assert copier.copy(source, index=name).added == 20
    a, b, c = (product.id for product in products[:3])
    stack.client.update(index=source, id=f"doc-{a}", doc={"price": 0.5})
    stack.client.update(index=source, id=f"doc-{b}", doc={"label": f"Teapot {name}"})
    stack.client.delete(index=source, id=f"doc-{c}")
    stack.client.index(index=source, document={"sku": "new", "label": f"Whisk {name}"}, refresh=True)
    report = copier.copy(source, index=name)
    assert (report.added, report.changed, report.deleted, report.unchanged, report.embedded) == (
        1,
        2,
        1,
        17,
        2,
    )
    assert held(stack, name) == held(copier, source)
    assert ids(stack.search("anything", index=name, filters=["price<1"])) == [a]
