"""The HTTPS node and the cluster that other tests build on."""

import pytest
from elasticsearch import ConnectionError, Elasticsearch, SSLError

from tests.support.nodes import cluster, secured_node

pytestmark = pytest.mark.slow


def test_a_secured_node_is_trusted_only_through_its_authority(tmp_path):
    with secured_node(tmp_path) as node:
        login = (node.username, node.password)
        assert Elasticsearch(node.url, basic_auth=login, ca_certs=node.ca_cert).cluster.health()["status"]
        with pytest.raises(SSLError):
            Elasticsearch(node.url, basic_auth=login).cluster.health()


def test_a_cluster_outlives_one_node(tmp_path):
    with cluster(tmp_path) as nodes:
        first, second, _ = (
            Elasticsearch(url, basic_auth=(nodes.username, nodes.password), request_timeout=90)
            for url in nodes.urls
        )
        assert first.cluster.health()["number_of_nodes"] == 3
        nodes.kill(0)
        assert second.cluster.health(wait_for_nodes=2, timeout="60s")["number_of_nodes"] == 2
        with pytest.raises(ConnectionError):
            first.cluster.health()
