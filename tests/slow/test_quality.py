"""The default settings on whole public data sets."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("folder", "floors"),
    [
        ("esci", {"cross_encoder": 0.755}),
        ("wands", {"cross_encoder": 0.70}),
        ("beir/scifact", {"bm25": 0.691 - 0.02, "dense": 0.645 - 0.015}),
        ("beir/nfcorpus", {"bm25": 0.344 - 0.02, "dense": 0.316 - 0.015}),
    ],
)
def test_default_quality(stack, shared_data, folder, floors):
    name = stack.ingest(shared_data / folder, index=folder.removeprefix("beir/")).index
    ndcg = {stage.name: stage.metrics["ndcg@10"] for stage in stack.evaluate(index=name).stages}
    print(folder, ndcg)
    assert all(ndcg[stage] >= floor for stage, floor in floors.items())
    assert list(ndcg.values())[-1] >= max(ndcg.values()) - 0.005
