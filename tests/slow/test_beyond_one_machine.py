from dataclasses import replace

import pytest

from esstack.core import Product
from esstack.core.errors import EsstackError
from esstack.data.bundled import read_sample
from esstack.data.catalogue import Selection
from esstack.evaluation.evaluate import evaluate
from esstack.index.building import writer
from esstack.index.mappings import combine_hashes, product_hash
from tests.support import nodes
from tests.support.catalogues import held, load, load_catalogue

pytestmark = pytest.mark.slow
SAMPLE = read_sample(Selection())


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_PRODUCTS", 20)


def test_a_node_killed_during_ingest_or_evaluate_loses_nothing(stack, stack_with, demo, tmp_path):
    expected = stack.evaluate(index=demo)

    class KillsOnce:
        """A stage that does nothing but kill a node at the tenth call."""

        name, depth, calls = "killer", 0, 0

        def rerank(self, requests, rankings):
            self.calls += 1
            if self.calls == 10:
                cluster.kill(1)
            return [ranking.with_head(replace(ranking.steps[-1], name=self.name)) for ranking in rankings]

    def products():
        for number, product in enumerate(SAMPLE.products()):
            if number == 150 and moment == "ingest":
                cluster.kill(0)
            yield product

    for moment in ("ingest", "evaluate"):
        with nodes.cluster(tmp_path / moment) as cluster:
            spread = stack_with(
                url=",".join(cluster.urls), username=cluster.username, password=cluster.password, shards=3
            )
            load_catalogue(spread, "shop", replace(SAMPLE, products=products))
            assert held(spread, "shop") == held(stack, demo)
            pipeline = spread.pipeline("shop")
            if moment == "evaluate":
                pipeline = replace(pipeline, rerankers=[*pipeline.rerankers, KillsOnce()])
            results = evaluate(pipeline, spread.judgments("shop"))
            assert spread.client.cluster.health()["number_of_nodes"] == 2
        for stage in expected.stages:
            assert results[stage.name].metrics["ndcg@10"] == pytest.approx(
                stage.metrics["ndcg@10"], abs=0.005
            )


def test_ray_with_two_workers_builds_the_same_index(stack, stack_with, demo, name, monkeypatch):
    import ray

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    address = ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1").address_info[
        "address"
    ]
    try:
        spread = stack_with(ray=address)
        spread.ingest("sample", index=name)
        assert (
            len(
                {
                    actor["Pid"]
                    for actor in ray._private.state.actors().values()
                    if "MapWorker" in actor["ActorClassName"]
                }
            )
            == 2
        )
        with pytest.raises(EsstackError, match="y: "):
            load(
                spread,
                name,
                [Product("y", "Mug", locale="us", attributes={"price": "dear"})],
                attributes={"price": "number"},
            )
    finally:
        ray.shutdown()
    assert stack.pipeline(name).index.build.record.data_hash == combine_hashes(
        map(product_hash, SAMPLE.products())
    )
    assert stack.evaluate(index=name)["dense"].metrics == stack.evaluate(index=demo)["dense"].metrics
