import pytest

from tests.support.catalogues import ids
from tests.support.service import found, search, serving

pytestmark = pytest.mark.slow


def test_the_service_search_and_evaluate_agree_on_every_esci_query(stack, shared_data, tmp_path):
    stack.ingest(shared_data / "esci", index="esci")
    results = stack.evaluate(index="esci")
    assert len(results.judgments.queries) == 150
    with serving(stack, "esci", tmp_path) as client:
        for query in results.judgments.queries:
            evaluated = list(results.stages[-1].run[query.id])
            assert found(search(client, query.text, top=100))[: len(evaluated)] == evaluated
            assert ids(stack.search(query.text, index="esci", top=100)) == evaluated
