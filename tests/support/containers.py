"""A full Elasticsearch in Docker, with a trial licence and no password."""

from contextlib import contextmanager

import urllib3


@contextmanager
def container(image_version):
    """Yield the URL of a healthy server. Takes a version, such as `9.1.3`, or a whole image name."""
    from testcontainers.community.elasticsearch import ElasticSearchContainer

    image = image_version if ":" in image_version else f"elasticsearch:{image_version}"
    server = (
        ElasticSearchContainer(image)
        .with_env("discovery.type", "single-node")
        .with_env("xpack.license.self_generated.type", "trial")
        .with_env("xpack.ml.enabled", "false")
        .with_env("cluster.routing.allocation.disk.threshold_enabled", "false")
        .with_env("ES_JAVA_OPTS", "-Xms1g -Xmx1g")
    )
    with server:
        url = f"http://{server.get_container_host_ip()}:{server.get_exposed_port(server.port)}"
        # The port answers before there is a master, and the licence comes later still.
        patiently = urllib3.Retry(60, status_forcelist=(404, 408, 503), backoff_factor=0.2, backoff_max=2)
        for path in ("/_cluster/health?wait_for_status=yellow&timeout=5s", "/_license"):
            reply = urllib3.request("GET", url + path, retries=patiently, timeout=30)
            assert reply.status == 200, reply.data
        yield url
